import { CURRENT_CLIENT, repeat } from '../caller.ts';
import { callerOf, startKubectlProxy, startNginx, startOurs, type Contender } from '../contenders.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { createNode } from '../sample-node.ts';
import { cpuTime } from '../usage.ts';

const REQUESTS = 4000;
const WIDTH = 8;
/** V8 compiles the hot path during these. */
const WARM_UP_ROUNDS = 2;

/** CPU for each GET of a Node that is passed through. */
export async function cpu(bench: Bench): Promise<Figure[]> {
  const path = await createNode(bench.cluster);
  const entrant = (contender: Contender): { costs: number[]; round(): Promise<void> } => {
    const caller = callerOf(bench, contender, CURRENT_CLIENT);
    const costs: number[] = [];
    return {
      costs,
      async round() {
        const before = cpuTime(contender.pid);
        await repeat(REQUESTS, WIDTH, () => caller.text('GET', path));
        costs.push(((cpuTime(contender.pid) - before) * 1000) / REQUESTS);
      },
    };
  };
  const ours = entrant(await startOurs(bench));
  const kubectl = entrant(await startKubectlProxy(bench));
  const nginx = await startNginx(bench).then((started) => started && entrant(started));

  for (let round = 0; round < WARM_UP_ROUNDS; round++) await ours.round();
  ours.costs.length = 0;
  const order = [ours, kubectl, nginx];
  for (let round = 0; round < bench.rounds; round++) {
    for (const each of order) await each?.round();
    order.push(order.shift());
  }

  const ratio = (costs: number[]): number => median(costs.map((cost, round) => cost / (kubectl.costs[round] ?? NaN)));
  const cost = (costs: number[]): string => `${rounded(median(costs))} µs`;
  const others = nginx ? `nginx ${cost(nginx.costs)} (${rounded(ratio(nginx.costs))}×)` : 'nginx is not installed';
  const size = (await bench.cluster.admin.get(path)).bytes.length;
  return [
    {
      name: 'CPU per passed-through request, to kubectl proxy',
      value: ratio(ours.costs),
      unit: '×',
      target: 0.8,
      detail: `${cost(ours.costs)}; kubectl proxy ${cost(kubectl.costs)}; ${others}; a Node of ${rounded(size)} bytes`,
    },
  ];
}
