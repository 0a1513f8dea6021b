import { once } from 'node:events';

import { settingsFrom } from '../config/load.ts';
import { Reloader } from '../reload/reloader.ts';
import { assumeClient } from './assumed-client.ts';
import { loadListenerCredentials, publishToAgents } from './credentials.ts';
import type { Options } from './options.ts';
import { prepareProcess, startProxy } from './start.ts';

/** Runs the proxy until SIGTERM or SIGINT, and resolves when its callers are drained. */
export async function serve(options: Options): Promise<void> {
  const logger = await prepareProcess(options);
  const reloader = new Reloader(logger);
  process.on('SIGHUP', () => reloader.reloadAll());
  if (options.prepareOnly) {
    // A faulty configuration fails here, before the agent has started.
    await reloader.follow(settingsFrom(options.config, options.assumedRelease, logger));
    return publishToAgents(options, options.listen, await loadListenerCredentials(options, reloader), reloader, logger);
  }

  const stopping = stopSignal();
  const stopped = once(stopping, 'abort').then(() => undefined);
  const starting = assumeClient(options, logger).then((assumed) =>
    startProxy(options, { logger, reloader, assumed, stopping }),
  );
  const proxy = await Promise.race([starting, stopped]);
  if (proxy === undefined) return;

  await stopped;
  logger.info({ signal: stopping.reason }, 'shutting down');
  await proxy.close();
}

/** A second signal changes nothing: the shutdown is bounded, and cutting it short could lose the answer to a write. */
function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => controller.abort(signal));
  return controller.signal;
}
