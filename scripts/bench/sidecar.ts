/** A proxy with the settings of deploy/sidecar, and what one burst of requests costs it. */
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

import { defaultBudget, MIB } from '../../src/proxy/budget-size.ts';
import { type ProxyProcess, startProxyProcess } from '../cluster/proxy-process.ts';
import { type Bench, type Figure, rounded } from './figure.ts';
import type { Longest, Probed } from './probe.ts';
import { peakMemory } from './usage.ts';

const LIMIT_MIB = 256;
/** A proxy that passes this is killed, as a container would be. It is above the limit so that a miss has a figure. */
const CAP_MIB = 2 * LIMIT_MIB;

/** Gives the status code of each request, or 0 for one that got none. */
export type Burst = (proxy: ProxyProcess) => Promise<number[]>;

function startProbe(workerData: Probed): Worker {
  // A thread does not inherit the loader for TypeScript.
  const [loader, entry] = ['tsx/esm/api', './probe.ts'].map((name) => JSON.stringify(import.meta.resolve(name)));
  return new Worker(`import(${loader}).then((tsx) => (tsx.register(), import(${entry})))`, { eval: true, workerData });
}

/** Runs `burst` against a new proxy, while another connection asks the same event loop for `/livez`. */
export async function underBurst(bench: Bench, name: string, burst: Burst): Promise<Figure[]> {
  const args = ['--memory-budget', String(defaultBudget(LIMIT_MIB * MIB))];
  const env = { NODE_OPTIONS: '--max-semi-space-size=16' };
  const proxy = bench.keep(await startProxyProcess(bench.cluster, { args, env }));
  const { pid } = proxy.process;
  const probe = startProbe({ url: `${proxy.adminUrl}/livez`, pid, capMib: CAP_MIB });
  bench.keep({ stop: () => probe.terminate() });
  await once(probe, 'message');

  const sent = burst(proxy).finally(() => probe.postMessage('stop', []));
  const probed = once(probe, 'message') as Promise<[Longest]>;
  const [codes, [longest]] = await Promise.all([sent, probed]).catch((cause: unknown) => {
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
