import type { Document } from '../../cluster/client.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { CURRENT_CLIENT, OLD_CLIENT, type Caller } from '../caller.ts';
import { callerOf, startOurs } from '../contenders.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { createNode, editedNode } from '../sample-node.ts';

const TURNS = 200;
const WARM_UP_TURNS = 600;
const COUNTED_PUTS = 50;

/** By the server's own count. */
async function requestsForNodes({ admin }: Cluster): Promise<number> {
  const { text } = await admin.get('/metrics');
  const counts = text.matchAll(/^apiserver_request_total\{.*resource="nodes".*verb="(?!WATCH).*\} (\S+)$/gm);
  return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
}

/** The time of an old client's PUT through the proxy, against a current client's straight to the server. */
export async function rewrite(bench: Bench): Promise<Figure[]> {
  const path = await createNode(bench.cluster);
  const proxy = await startOurs(bench);
  const direct = callerOf(bench, bench.cluster, CURRENT_CLIENT);
  const current = callerOf(bench, proxy, CURRENT_CLIENT);
  const old = callerOf(bench, proxy, OLD_CLIENT);
  let node: Document = await direct.json('GET', path);

  async function put(caller: Caller): Promise<number> {
    const body = editedNode(node, caller === old ? 'old' : 'current');
    const start = performance.now();
    const text = await caller.text('PUT', path, body);
    const time = performance.now() - start;
    node = JSON.parse(text);
    return time;
  }

  /** After the direct PUT, the proxy has not seen the stored object. After its own, it has. */
  async function round(turns: number): Promise<Record<'passed' | 'direct' | 'unseen' | 'seen', number>> {
    const times = { passed: [] as number[], direct: [] as number[], unseen: [] as number[], seen: [] as number[] };
    for (let turn = 0; turn < turns; turn++) {
      times.passed.push(await put(current));
      times.direct.push(await put(direct));
      times.unseen.push(await put(old));
      times.seen.push(await put(old));
      node = await direct.json('GET', path);
    }
    return {
      passed: median(times.passed),
      direct: median(times.direct),
      unseen: median(times.unseen),
      seen: median(times.seen),
    };
  }

  await round(WARM_UP_TURNS);
  const rounds: Awaited<ReturnType<typeof round>>[] = [];
  while (rounds.length < bench.rounds) rounds.push(await round(TURNS));
  if (node.spec.podCIDRs.length !== 2) throw new Error("the old client's PUT lost a field");

  node = await old.json('GET', path);
  const before = await requestsForNodes(bench.cluster);
  for (let count = 0; count < COUNTED_PUTS; count++) await put(old);
  const requests = ((await requestsForNodes(bench.cluster)) - before) / COUNTED_PUTS;

  const time = (kind: keyof (typeof rounds)[number]): string =>
    `${rounded(median(rounds.map((each) => each[kind])))} ms`;
  const figure = (name: string, kind: 'passed' | 'unseen' | 'seen', target?: number): Figure => ({
    name: `${name}, to a direct PUT`,
    value: median(rounds.map((each) => each[kind] / each.direct)),
    unit: '×',
    target,
    detail: `${time(kind)}; direct ${time('direct')}`,
  });
  return [
    figure('Passed-through PUT', 'passed'),
    figure('Rewritten PUT of an object just returned', 'seen', 1.5),
    {
      name: 'Upstream requests for that PUT',
      value: requests,
      unit: '',
      target: 1,
      detail: "by the server's own count",
    },
    figure('Rewritten PUT with a read', 'unseen', 2.2),
  ];
}
