import { PROTOBUF } from '../../cluster/client.ts';
import { CURRENT_CLIENT, repeat } from '../caller.ts';
import { callerOf, startNginx, startOurs } from '../contenders.ts';
import { costsOf, ratioOf } from '../costs.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { createNode } from '../sample-node.ts';
import { createPods, PODS } from '../sample-pods.ts';
import { getting, perRequest } from './cpu.ts';

const LISTS = 16;

/** CPU for what is passed through a TLS listener, as agents reach the proxy, beside nginx with the same certificate. */
export async function tls(bench: Bench): Promise<Figure[]> {
  const [node, pods] = [await createNode(bench.cluster), await createPods(bench)];
  const contenders = [await startOurs(bench, { tls: true }), await startNginx(bench, { tls: true })];
  const small = contenders.map((contender) => getting(bench, node, contender));
  let size = 0;
  const large = contenders.map((contender) => {
    if (contender === undefined) return undefined;
    const caller = callerOf(bench, contender, CURRENT_CLIENT);
    return { pid: contender.pid, run: () => repeat(LISTS, 1, async () => (size = await caller.size(pods, PROTOBUF))) };
  });

  const figure = (name: string, [ours = [], nginx = []]: number[][], each: typeof perRequest, what: string): Figure =>
    nginx.length === 0
      ? {
          name: `${name}, in a round`,
          value: median(ours),
          unit: 'ms',
          detail: `${each(ours)}; nginx is not installed`,
        }
      : {
          name: `${name}, to nginx`,
          value: ratioOf(ours, nginx),
          unit: '×',
          detail: `${each(ours)}; nginx ${each(nginx)}; ${what}`,
        };
  const perList = (costs: readonly number[]): string => `${rounded(median(costs) / LISTS)} ms`;
  const [requests, lists] = [await costsOf(bench.rounds, small), await costsOf(bench.rounds, large)];
  return [
    figure('TLS listener: CPU per passed-through request', requests, perRequest, 'the same Node'),
    figure(
      'TLS listener: CPU per passed-through list',
      lists,
      perList,
      `${rounded(PODS)} pods, ${rounded(size / 1e6)} MB`,
    ),
  ];
}
