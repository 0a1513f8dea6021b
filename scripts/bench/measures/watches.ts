import { eventually } from '../../cluster/wait.ts';
import { CURRENT_CLIENT, OLD_CLIENT, repeat } from '../caller.ts';
import { callerOf, startOurs } from '../contenders.ts';
import { rounded, type Bench, type Figure } from '../figure.ts';
import { startNetwork } from '../network.ts';
import { peakMemory } from '../usage.ts';

const WATCHES = 5000;

async function hold(bench: Bench, userAgent: string): Promise<{ connections: number; memory: number }> {
  const network = bench.keep(await startNetwork(bench.cluster));
  const proxy = await startOurs(bench, { to: network });
  const caller = callerOf(bench, proxy, userAgent);
  const collection = `/api/v1/namespaces/${await bench.cluster.namespace()}/configmaps`;
  let told = 0;
  await repeat(WATCHES, 50, async () => {
    const { statusCode, body } = await caller.open('GET', `${collection}?watch=1&resourceVersion=0`);
    if (statusCode !== 200) throw new Error(`a watch gave ${statusCode}`);
    body.on('error', () => {}).once('data', () => told++);
  });
  await bench.cluster.admin.create(collection, { metadata: { name: 'news' } });
  await eventually('every watch has had the event', () => told === WATCHES);
  const result = { connections: network.connections(), memory: peakMemory(proxy.pid) };
  await proxy.stop();
  return result;
}

/** Open watches, each on a connection of its own to the proxy, that all get one event. */
export async function watches(bench: Bench): Promise<Figure[]> {
  const passed = await hold(bench, CURRENT_CLIENT);
  const viewed = await hold(bench, OLD_CLIENT);
  const name = `${rounded(WATCHES)} watches`;
  const connections = Math.max(passed.connections, viewed.connections);
  return [
    {
      name: `${name}: upstream connections`,
      value: connections,
      unit: '',
      target: 60,
      detail: "the probe's among them",
    },
    { name: `${name}, passed through: memory`, value: passed.memory, unit: 'MiB', target: 300, detail: 'peak' },
    { name: `${name}, rewritten: memory`, value: viewed.memory, unit: 'MiB', target: 300, detail: 'peak' },
  ];
}
