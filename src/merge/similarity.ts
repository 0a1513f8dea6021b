/** The guess in list matching: which of the items that changed are most alike. */

import { isObject, type Json } from '../api/json.ts';
import { groupBy } from './group-by.ts';
import { TABLES } from './tables.ts';

/** The values in an item, each under its path, and the weight of each as evidence of which item this is. */
export interface Traits {
  readonly values: ReadonlyMap<string, number>;
  readonly weight: number;
}

interface Comparable {
  readonly traits: Traits;
}

/** Text tends to say what an item is (a host, a path), and numbers how much of it there is (a weight, a limit). */
const TEXT_WEIGHT = 2;
/** An edit keeps at least this share of an item's values, unless it only takes values away. */
const SHARE_KEPT = 1 / 3;
/** A value that more items share than this singles none out. Leaving such values out keeps the work linear. */
const WIDESPREAD = 16;
/** A write that changes more items of one list than this gets no guesses, which bounds the memory. */
const MAX_ITEMS = 10_000;

const VOCABULARY = new Set(TABLES.vocabulary);

/** `seen` is canonical. A hint counts like a text when two items share it, and is not missed when they do not. */
export function traitsOf(seen: Json, hints: readonly string[] = []): Traits {
  const values = new Map<string, number>();
  // Indexes are left out of the paths, so an insertion into an inner list does not make the rest look changed.
  const collect = (value: Json, path: string): void => {
    if (Array.isArray(value)) for (const item of value) collect(item, path);
    else if (isObject(value)) {
      for (const [key, child] of Object.entries(value)) {
        if (typeof child === 'object' || !VOCABULARY.has(key)) collect(child, `${path}.${key}`);
      }
    } else values.set(`${path}=${JSON.stringify(value)}`, typeof value === 'string' ? TEXT_WEIGHT : 1);
  };
  collect(seen, '');
  let weight = 0;
  for (const each of values.values()) weight += each;
  for (const hint of hints) values.set(hint, TEXT_WEIGHT);
  return { values, weight };
}

/** Pairs the items that have most in common first. An item with two equally good partners gets neither, nor any other. */
export function similarPairs<Item extends Comparable>(stored: Item[], sent: Item[]): [stored: Item, sent: Item][] {
  if ([stored, sent].some(({ length }) => length === 0 || length > MAX_ITEMS)) return [];
  const byScore = groupBy(candidates(stored, sent), ({ score }) => [score]);
  const pairs: [Item, Item][] = [];
  const taken = new Set<Item>();
  for (const [, equallyGood] of [...byScore].sort(([a], [b]) => b - a)) {
    const open = equallyGood.map(({ pair }) => pair).filter((pair) => !pair.some((item) => taken.has(item)));
    const offers = groupBy(open, (pair) => pair);
    for (const pair of open) if (pair.every((item) => offers.get(item)?.length === 1)) pairs.push(pair);
    for (const item of offers.keys()) taken.add(item);
  }
  return pairs;
}

/** The pairs in which the sent item can pass for an edit of the stored one, with the weight of the values they share. */
function candidates<Item extends Comparable>(stored: Item[], sent: Item[]): { pair: [Item, Item]; score: number }[] {
  const described = stored.map((item) => ({ item, ...item.traits }));
  const holders = groupBy(described, ({ values }) => values.keys());
  return sent.flatMap((item) => {
    const { values, weight } = item.traits;
    const scores = new Map<(typeof described)[number], number>();
    for (const [value, worth] of values) {
      const found = holders.get(value) ?? [];
      if (found.length <= WIDESPREAD) for (const other of found) scores.set(other, (scores.get(other) ?? 0) + worth);
    }
    const alike = [...scores].filter(([other, score]) => score >= Math.min(other.weight * SHARE_KEPT, weight));
    const best = alike.sort(([, a], [, b]) => b - a).slice(0, WIDESPREAD);
    return best.map(([other, score]) => ({ pair: [other.item, item], score }));
  });
}
