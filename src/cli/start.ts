/** Puts a proxy together, for `serve` and for `run`. */
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

import type { Logger } from 'pino';

import { formatRelease } from '../api/release.ts';
import { settingsFrom } from '../config/load.ts';
import type { Reloader } from '../reload/reloader.ts';
import { ClientStats } from '../report/client-stats.ts';
import { Recorder } from '../report/recorder.ts';
import { urlOf, type ListenAddress } from '../server/address.ts';
import { serveAdmin } from '../server/admin/endpoints.ts';
import { createIdentifier } from '../server/identity/identify.ts';
import { listen } from '../server/listener.ts';
import { createNotices } from '../server/notices.ts';
import type { Access } from '../upstream/access.ts';
import type { AssumedClient } from './assumed-client.ts';
import { loadListenerCredentials, publishToAgents, type ListenerCredentials } from './credentials.ts';
import { version } from './help.ts';
import { createLogger } from './logger.ts';
import type { Options } from './options.ts';
import { tuneRuntime } from './runtime.ts';
import { startUpWarnings } from './warnings.ts';

export interface Surroundings {
  readonly logger: Logger;
  readonly reloader: Reloader;
  readonly assumed: AssumedClient;
  /** Once it is aborted, the proxy says that it is not ready. */
  readonly stopping: AbortSignal;
  /** Stands for the kubeconfig's user, in place of a secret from the state directory. */
  readonly secret?: string;
  /** Sees each request whose caller was let in. */
  readonly onRequest?: (request: IncomingMessage) => void;
}

export interface RunningProxy {
  readonly address: ListenAddress;
  readonly credentials: ListenerCredentials;
  readonly access: Access;
  readonly stats: ClientStats;
  /** Resolves when its callers are drained. */
  close(): Promise<void>;
}

/** Sets this process up to serve, and gives its logger. */
export async function prepareProcess(options: Options): Promise<Logger> {
  tuneRuntime();
  const logger = await createLogger(options.logLevel, options.logFormat);
  // Node's own report prints every property of the error, which can include a request's headers.
  process.on('uncaughtException', (err) => {
    logger.fatal({ err }, 'crashed');
    process.exit(1);
  });
  for (const warning of startUpWarnings(options.assumedRelease, process.env)) logger.warn(warning);
  return logger;
}

/** Resolves when the proxy listens, and has written its agents' files. */
export async function startProxy(options: Options, surroundings: Surroundings): Promise<RunningProxy> {
  const { identity, observe } = options;
  const { logger, reloader, assumed, stopping, secret, onRequest } = surroundings;
  const defaults = { retiredApis: options.retiredApis, lastRules: assumed.rules };
  const settings = await reloader.follow(settingsFrom(options.config, assumed.release, logger, defaults));
  // Most of the code loads while a child process makes the first certificate.
  const [credentials, { access, upstream }, { Router }] = await Promise.all([
    loadListenerCredentials(options, reloader),
    import('./connect.ts').then(({ connect }) => connect(options, logger, reloader)),
    import('../proxy/proxy.ts'),
  ]);

  const stats = new ClientStats(observe);
  const recorder = new Recorder(logger, stats);
  const proxy = new Router({ upstream, settings: () => settings.current, observe, recorder, logger });
  const notify = createNotices(logger);
  const listener = await listen({
    address: options.listen,
    tls: credentials.tls,
    receiveTimeout: options.receiveTimeout,
    notify,
    identify: createIdentifier({
      mode: identity,
      authorities: () => credentials.tls?.clients?.current,
      ownUser: () => access.certificateUser(),
      secret: secret ?? credentials.secret,
      trusted: options.listen.scheme === 'unix' ? 'socket' : options.trustLoopback ? 'loopback' : undefined,
      notify,
    }),
    handle(request, response, caller) {
      onRequest?.(request);
      return proxy.handle(request, response, caller);
    },
    tunnel: (request, socket, head, caller) => upstream.tunnel(request, socket, head, caller),
  });
  checkNoLoop(listener.address, options.upstreams.length > 0 ? options.upstreams : [access.server]);
  await publishToAgents(options, listener.address, credentials, reloader, logger);

  // Last, so that a proxy which is ready has written its agents' files.
  const admin =
    options.adminListen &&
    (await serveAdmin(options.adminListen, {
      stats,
      traffic: listener.traffic,
      upstream,
      reloads: reloader.states,
      certificateExpiry: () => credentials.tls?.serving.current.expires,
      stopping,
      observe,
      version: version(),
    }));
  const assumedRelease = assumed.release === undefined ? undefined : formatRelease(assumed.release);
  logger.info(
    { address: urlOf(listener.address), admin: admin && urlOf(admin), identity, observe, assumedRelease },
    'listening',
  );

  return {
    address: listener.address,
    credentials,
    access,
    stats,
    async close() {
      await sleep(options.shutdownDelay);
      const unfinished = await listener.close(options.shutdownTimeout);
      if (unfinished > 0) logger.warn({ requests: unfinished }, 'cut the requests that outlasted --shutdown-timeout');
      proxy.close();
      reloader.close();
      access.close();
      await Promise.race([upstream.close(), sleep(1000)]);
      logger.info('stopped');
    },
  };
}

/** Happens when the agent's kubeconfig or KUBERNETES_SERVICE_HOST is given to the proxy too. */
function checkNoLoop(address: ListenAddress, servers: readonly string[]): void {
  const originOf = (url: string): string => new URL(url).origin.replace('//localhost:', '//127.0.0.1:');
  if (address.scheme !== 'unix' && servers.some((server) => originOf(server) === originOf(urlOf(address)))) {
    throw new Error(`the API server's address, ${urlOf(address)}, is the proxy's own: give it the real server's`);
  }
}
