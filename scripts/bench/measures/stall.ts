import { eventually } from '../../cluster/wait.ts';
import { startOurs } from '../contenders.ts';
import type { Bench, Figure } from '../figure.ts';

/** The server is frozen just after a probe, which is the worst moment, while a watch is open and silent. */
export async function stall(bench: Bench): Promise<Figure[]> {
  const { cluster } = bench;
  const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  const client = (await startOurs(bench)).client(cluster.adminUser);
  const watch = await client.watch(`${path}?watch=1&resourceVersion=0`);

  cluster.server?.signal('SIGSTOP');
  bench.keep({ stop: () => cluster.server?.signal('SIGCONT') });
  const frozen = performance.now();
  const ended = (waiting: Promise<unknown>): Promise<number> =>
    waiting.catch(() => {}).then(() => (performance.now() - frozen) / 1000);
  const read = client.get(path);
  const times = await Promise.all([ended(watch.next()), ended(read)]);
  const { status, headers } = await read;

  cluster.server?.signal('SIGCONT');
  const thawed = performance.now();
  await eventually('the proxy recovers', async () => (await client.get(path)).status === 200);
  const detail = `it got ${status} with Retry-After: ${headers['retry-after']}`;
  return [
    { name: 'Frozen server: until a silent watch is cut', value: times[0], unit: 's', target: 45 },
    { name: 'Frozen server: until a waiting read is answered', value: times[1], unit: 's', target: 45, detail },
    { name: 'From its thaw to the first 200', value: (performance.now() - thawed) / 1000, unit: 's' },
  ];
}
