import { setTimeout as delay } from 'node:timers/promises';

import type { Logger } from 'pino';

import { formatRelease, type Release } from '../api/release.ts';
import { StatusError } from '../api/status.ts';
import type { Access } from './access.ts';
import { storedCredentials, type Credential } from './credentials.ts';
import { routeTo } from './dial.ts';
import { Endpoint, pickEndpoint } from './endpoint.ts';
import { forward } from './forward.ts';
import { ask, monitor, releaseIn } from './health.ts';
import { refuseOnSocket } from './refusal.ts';
import { send } from './send.ts';
import type { Servers } from './servers.ts';
import { fixedSource, type Source } from './source.ts';
import { DEFAULT_TIMING, TimeoutError, type Timing } from './timing.ts';
import type { Identity, Upstream } from './upstream.ts';

export interface UpstreamOptions {
  readonly access: Access;
  /** In order of preference. The default is the server that `access` names. */
  readonly servers?: readonly string[] | undefined;
  readonly frontProxy?: { readonly certFile: string; readonly keyFile: string } | undefined;
  readonly logger: Logger;
  readonly timing?: Partial<Timing> | undefined;
}

function frontProxyCredentials({ frontProxy, logger }: UpstreamOptions): Source<Credential> {
  if (!frontProxy) return fixedSource<Credential>(new Error('no front-proxy certificate is configured'));
  const files = { 'client-certificate': frontProxy.certFile, 'client-key': frontProxy.keyFile };
  const source = storedCredentials('front-proxy certificate', files, logger);
  if (!(source.current instanceof Error)) return source;
  source.close();
  throw new Error(`the front-proxy certificate is unusable: ${source.current.message}`);
}

async function releaseAs(servers: Servers, identity: Identity): Promise<Release> {
  const answer = await ask(servers, '/version', identity, 2 * servers.timing.timeout).catch((error: unknown) => {
    throw error instanceof TimeoutError
      ? new StatusError(504, `/version gave ${error.message}`, { retryAfter: 1 })
      : error;
  });
  const release = releaseIn(answer);
  if (release !== undefined) return release;
  const { status } = answer;
  const message = `cannot learn the API server's release: /version gave ${status === 200 ? 'no Kubernetes version' : status}`;
  if (status === 401 || status === 403) throw new StatusError(status, message);
  throw new StatusError(status === 429 ? 429 : 502, message, { retryAfter: 1 });
}

/**
 * Resolves after the first probes, whatever they find, so the proxy starts while the cluster is down. Throws, naming
 * the cause, only for a URL or a front-proxy certificate that cannot be used.
 */
export async function connectUpstream(options: UpstreamOptions): Promise<Upstream> {
  const { access, logger } = options;
  const timing = { ...DEFAULT_TIMING, ...options.timing };
  const endpoints = (options.servers?.length ? options.servers : [access.server]).map(
    (server) => new Endpoint(routeTo(server, access.cluster), access, timing, logger),
  );
  const frontProxy = frontProxyCredentials(options);
  const servers: Servers = {
    endpoints,
    pick: (tried) => pickEndpoint(endpoints, tried),
    credentials: { none: fixedSource<Credential>({}), own: access.own, 'front-proxy': frontProxy },
    timing,
  };

  let release: Release | undefined;
  let announced: Release | undefined;
  /** A release that only a caller could ask for lasts until the next probe, so that an upgrade is still noticed. */
  function learn(fromCaller?: Release): void {
    const known = [fromCaller, ...endpoints.map((endpoint) => endpoint.release)].filter((each) => each !== undefined);
    release = known.length > 0 ? Math.max(...known) : undefined;
    if (release === undefined || release === announced) return;
    announced = release;
    logger.info({ release: formatRelease(release) }, "learned the API server's release");
  }

  const monitors = endpoints.map((endpoint) => monitor(endpoint, servers, () => learn()));
  await Promise.race([
    Promise.all(monitors.map(({ first }) => first)),
    delay(timing.startTimeout, undefined, { ref: false }),
  ]);

  return {
    send: (request) => send(servers, request),
    forward: (request, response, identity, fail) => forward(servers, request, response, identity, fail),
    tunnel(request, socket, head, identity) {
      socket.on('error', () => socket.destroy());
      if (head.length > 0) socket.unshift(head);
      // Most agents never open a tunnel, and need not pay for http-proxy.
      import('./tunnel.ts')
        .then(({ tunnel }) => tunnel(servers, request, socket, identity))
        .catch((error: unknown) => refuseOnSocket(socket, StatusError.from(error)));
    },
    get release() {
      return release;
    },
    async askRelease(identity) {
      if (release !== undefined) return release;
      const told = await releaseAs(servers, identity);
      learn(told);
      return release ?? told;
    },
    get healthy() {
      return endpoints.some(({ state }) => state === 'up' || state === 'unready');
    },
    close() {
      for (const each of monitors) each.stop();
      for (const endpoint of endpoints) endpoint.close();
      frontProxy.close();
      return Promise.resolve();
    },
  };
}
