/** The CPU that several proxies take for the same work. */
import { median } from './figure.ts';
import { cpuTime } from './usage.ts';

/** V8 compiles the hot path during these. */
const WARM_UP_ROUNDS = 2;

export interface Entrant {
  readonly pid: number;
  /** One round's work. */
  run(): Promise<unknown>;
}

/** The milliseconds of CPU for each entrant's rounds. They take turns, in rotating order. One that is absent has none. */
export async function costsOf(rounds: number, entrants: readonly (Entrant | undefined)[]): Promise<number[][]> {
  const order = entrants.map((entrant) => ({ entrant, costs: [] as number[] }));
  const results = order.map(({ costs }) => costs);
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const { entrant, costs } of order) {
      if (entrant === undefined) continue;
      const before = cpuTime(entrant.pid);
      await entrant.run();
      if (round >= 0) costs.push(cpuTime(entrant.pid) - before);
    }
    order.push(...order.splice(0, 1));
  }
  return results;
}

/** The median of each round's own ratio. */
export function ratioOf(values: readonly number[], to: readonly number[]): number {
  return median(values.map((value, round) => value / (to[round] ?? NaN)));
}
