import { CURRENT_CLIENT, repeat } from '../caller.ts';
import { callerOf, startKubectlProxy, startNginx, startOurs, type Contender } from '../contenders.ts';
import { costsOf, type Entrant, ratioOf } from '../costs.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { createNode } from '../sample-node.ts';

export const REQUESTS = 4000;
const WIDTH = 8;

/** A round of small GETs that are passed through. */
export function getting(bench: Bench, path: string, contender: Contender | undefined): Entrant | undefined {
  if (contender === undefined) return undefined;
  const caller = callerOf(bench, contender, CURRENT_CLIENT);
  return { pid: contender.pid, run: () => repeat(REQUESTS, WIDTH, () => caller.text('GET', path)) };
}

export function perRequest(costs: readonly number[]): string {
  return `${rounded((median(costs) * 1000) / REQUESTS)} µs`;
}

/** CPU for each GET of a Node that is passed through. */
export async function cpu(bench: Bench): Promise<Figure[]> {
  const path = await createNode(bench.cluster);
  const contenders = [await startOurs(bench), await startKubectlProxy(bench), await startNginx(bench)];
  const entrants = contenders.map((contender) => getting(bench, path, contender));
  const [ours = [], kubectl = [], nginx = []] = await costsOf(bench.rounds, entrants);

  const others =
    nginx.length > 0 ? `nginx ${perRequest(nginx)} (${rounded(ratioOf(nginx, kubectl))}×)` : 'nginx is not installed';
  const size = (await bench.cluster.admin.get(path)).bytes.length;
  return [
    {
      name: 'CPU per passed-through request, to kubectl proxy',
      value: ratioOf(ours, kubectl),
      unit: '×',
      target: 0.8,
      detail: `${perRequest(ours)}; kubectl proxy ${perRequest(kubectl)}; ${others}; a Node of ${rounded(size)} bytes`,
    },
  ];
}
