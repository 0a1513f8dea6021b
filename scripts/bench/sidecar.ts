/** A proxy with the settings of deploy/sidecar, and what one burst of requests costs it. */
import { setTimeout as sleep } from 'node:timers/promises';

import { defaultBudget, MIB } from '../../src/proxy/budget-size.ts';
import { type ProxyProcess, startProxyProcess } from '../cluster/proxy-process.ts';
import { CURRENT_CLIENT } from './caller.ts';
import { callerOf } from './contenders.ts';
import { type Bench, type Figure, rounded } from './figure.ts';
import { mainThreadTime, peakMemory, residentMemory } from './usage.ts';

const LIMIT_MIB = 256;
/** A proxy that passes this is killed, as a container would be. It is above the limit so that a miss has a figure. */
const CAP_MIB = 2 * LIMIT_MIB;

/** Gives the status code of each request, or 0 for one that got none. */
export type Burst = (proxy: ProxyProcess) => Promise<number[]>;

/** Runs `burst` against a new proxy, while another connection asks the same event loop for `/livez`. */
export async function underBurst(bench: Bench, name: string, burst: Burst): Promise<Figure[]> {
  const args = ['--memory-budget', String(defaultBudget(LIMIT_MIB * MIB))];
  const env = { NODE_OPTIONS: '--max-semi-space-size=16' };
  const proxy = bench.keep(await startProxyProcess(bench.cluster, { args, env }));
  const { pid } = proxy.process;
  const other = callerOf(bench, { url: proxy.adminUrl }, CURRENT_CLIENT);
  await other.text('GET', '/livez');

  const longest = { wait: 0, busy: 0 };
  let done = false;
  async function watch(): Promise<void> {
    for (; !done; await sleep(10)) {
      const [start, busy] = [performance.now(), mainThreadTime(pid)];
      await other.text('GET', '/livez');
      longest.wait = Math.max(longest.wait, performance.now() - start);
      longest.busy = Math.max(longest.busy, mainThreadTime(pid) - busy);
      if (residentMemory(pid) > CAP_MIB) proxy.process.signal('SIGKILL');
    }
  }
  const [codes] = await Promise.all([burst(proxy).finally(() => (done = true)), watch()]).catch((cause: unknown) => {
    throw new Error(`${name}: the proxy failed, or passed ${CAP_MIB} MiB\n${proxy.process.stderr().slice(-2000)}`, {
      cause,
    });
  });
  const memory = peakMemory(pid);
  await proxy.stop();

  const counts = [...new Set(codes)].map(
    (code) => `${codes.filter((each) => each === code).length} × ${code || 'cut'}`,
  );
  const busy = `the event loop ran for ${rounded(longest.busy)} ms at most`;
  return [
    { name: `${name}: peak memory`, value: memory, unit: 'MiB', target: LIMIT_MIB, detail: counts.join(', ') },
    { name: `${name}: longest wait of another request`, value: longest.wait, unit: 'ms', target: 250, detail: busy },
  ];
}
