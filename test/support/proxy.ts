/** The proxy as users run it: its own process, started from the command line. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../../scripts/cluster/cluster.ts';
import type { Endpoint } from '../../scripts/cluster/kubeconfig.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { programArguments, startProxyProcess } from '../../scripts/cluster/proxy-process.ts';
import type { ProxyOptions } from '../../scripts/cluster/proxy-process.ts';
import { stopAtEnd } from './cluster-teardown.ts';

/** A little over the default of --shutdown-timeout. */
const SHUTDOWN_MS = 25_000;

/** Starts the proxy in front of a cluster or a mock. `admin` talks through it with the administrator's token. */
export async function startProxy(upstream: Cluster | Endpoint, options?: ProxyOptions) {
  const proxy = stopAtEnd(await startProxyProcess(upstream, options));
  // Node writes its coverage only on a clean exit. The step above, which runs next, kills a proxy that is still there.
  if (process.env['NODE_V8_COVERAGE']) {
    stopAtEnd({ stop: () => Promise.race([proxy.stop('SIGTERM'), sleep(SHUTDOWN_MS, undefined, { ref: false })]) });
  }
  const adminUser = 'adminUser' in upstream ? upstream.adminUser : undefined;
  return { ...proxy, adminUser, admin: proxy.client(adminUser) };
}

/** Runs a command of the program to its end. */
export async function runProgram(
  args: string[],
  options: { input?: string | Uint8Array; env?: NodeJS.ProcessEnv } = {},
) {
  const env = { ...process.env, ...options.env };
  const child = stopAtEnd(startProcess(process.execPath, [...programArguments(), ...args], { env }));
  child.stdin.end(options.input);
  return { code: await child.exited, stdout: child.stdout(), stderr: child.stderr() };
}
