import { rounded, type Bench, type Figure } from '../figure.ts';
import { race, raceWithFaults, type Tally } from '../race.ts';

const INCREMENTS = 100_000;
const INCREMENTS_WITHOUT_PROXY = 400;

function described({ acknowledged, doubtful, stored }: Tally): string {
  return `${rounded(acknowledged)} acknowledged, ${rounded(doubtful)} in doubt, ${rounded(stored)} stored`;
}

/** Racing writers while everything between them and the server breaks; and the same race with no proxy and no faults. */
export async function races(bench: Bench): Promise<Figure[]> {
  const result = await raceWithFaults(bench, INCREMENTS, { cuts: 999, proxyKills: 23, serverKills: 6 });
  const direct = await race(bench, bench.cluster, INCREMENTS_WITHOUT_PROXY);
  return [
    {
      name: `Lost of ${rounded(INCREMENTS)} acknowledged increments`,
      value: result.lost,
      unit: '',
      target: 0,
      detail: `known field: ${described(result.known)}; unknown field: ${described(result.unknown)}`,
    },
    {
      name: 'Stored increments that nobody sent',
      value: result.surplus,
      unit: '',
      target: 0,
      detail: `${result.cuts} cuts, ${result.proxyKills} kills of the proxy, ${result.serverKills} of the server`,
    },
    {
      name: `Lost of ${INCREMENTS_WITHOUT_PROXY} without the proxy`,
      value: direct.lost,
      unit: '',
      detail: described(direct.unknown),
    },
  ];
}
