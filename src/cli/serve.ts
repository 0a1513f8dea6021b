import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

import { formatRelease } from '../api/release.ts';
import { settingsFrom } from '../config/load.ts';
import { Reloader } from '../reload/reloader.ts';
import { ClientStats } from '../report/client-stats.ts';
import { Recorder } from '../report/recorder.ts';
import { urlOf, type ListenAddress } from '../server/address.ts';
import { serveAdmin } from '../server/admin/endpoints.ts';
import { createIdentifier } from '../server/identity/identify.ts';
import { listen } from '../server/listener.ts';
import { createNotices } from '../server/notices.ts';
import { loadListenerCredentials, publishToAgents } from './credentials.ts';
import { version } from './help.ts';
import { createLogger } from './logger.ts';
import type { Options } from './options.ts';
import { tuneRuntime } from './runtime.ts';
import { startUpWarnings } from './warnings.ts';

/** Runs the proxy until SIGTERM or SIGINT, and resolves when its callers are drained. */
export async function serve(options: Options): Promise<void> {
  tuneRuntime();
  const { config, identity, observe } = options;
  const logger = await createLogger(options.logLevel, options.logFormat);
  const reloader = new Reloader(logger);
  process.on('SIGHUP', () => reloader.reloadAll());
  // Node's own report prints every property of the error, which can include a request's headers.
  process.on('uncaughtException', (err) => {
    logger.fatal({ err }, 'crashed');
    process.exit(1);
  });

  for (const warning of startUpWarnings(options.assumedRelease, process.env)) logger.warn(warning);
  const settings = await reloader.follow(settingsFrom(config, options.assumedRelease, logger, options.retiredApis));
  if (options.prepareOnly) {
    return publishToAgents(options, options.listen, await loadListenerCredentials(options, reloader), reloader, logger);
  }

  const stopping = stopSignal();
  const stopped = once(stopping, 'abort').then(() => undefined);
  // Most of the code loads while a child process makes the first certificate.
  const starting = Promise.all([
    loadListenerCredentials(options, reloader),
    import('./connect.ts').then(({ connect }) => connect(options, logger, reloader)),
    import('../proxy/proxy.ts'),
  ]);
  const started = await Promise.race([starting, stopped]);
  if (started === undefined) return;

  const [credentials, { access, upstream }, { Router }] = started;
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
      secret: credentials.secret,
      trusted: options.listen.scheme === 'unix' ? 'socket' : options.trustLoopback ? 'loopback' : undefined,
      notify,
    }),
    handle: (request, response, caller) => proxy.handle(request, response, caller),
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
  const assumedRelease = options.assumedRelease === undefined ? undefined : formatRelease(options.assumedRelease);
  logger.info(
    { address: urlOf(listener.address), admin: admin && urlOf(admin), identity, observe, assumedRelease },
    'listening',
  );

  await stopped;
  logger.info({ signal: stopping.reason }, 'shutting down');
  await sleep(options.shutdownDelay);
  const unfinished = await listener.close(options.shutdownTimeout);
  if (unfinished > 0) logger.warn({ requests: unfinished }, 'cut the requests that outlasted --shutdown-timeout');
  proxy.close();
  reloader.close();
  access.close();
  await Promise.race([upstream.close(), sleep(1000)]);
  logger.info('stopped');
}

/** Happens when the agent's kubeconfig or KUBERNETES_SERVICE_HOST is given to the proxy too. */
function checkNoLoop(address: ListenAddress, servers: readonly string[]): void {
  const originOf = (url: string): string => new URL(url).origin.replace('//localhost:', '//127.0.0.1:');
  if (address.scheme !== 'unix' && servers.some((server) => originOf(server) === originOf(urlOf(address)))) {
    throw new Error(`the API server's address, ${urlOf(address)}, is the proxy's own: give it the real server's`);
  }
}

/** A second signal changes nothing: the shutdown is bounded, and cutting it short could lose the answer to a write. */
function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => controller.abort(signal));
  return controller.signal;
}
