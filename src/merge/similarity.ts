import { isObject, type Json, own } from '../api/json.ts';
import { stringifyJson } from '../codec/json.ts';
import { TABLES } from './tables.ts';

/** The values in an item, each under its path, and the weight of each as evidence of which item this is. */
export interface Traits {
  readonly values: ReadonlyMap<string, number>;
  readonly weight: number;
  /** Its `name` or `key`, if it has one. */
  readonly label: Json | undefined;
}

/** Text tends to say what an item is (a host, a path), and numbers how much of it there is (a weight, a limit). */
const TEXT_WEIGHT = 2;
/** A value that more items share than this singles none out. Leaving such values out keeps the work linear. */
const WIDESPREAD = 16;

export function traitsOf(appearance: Json): Traits {
  const values = new Map<string, number>();
  // Indexes are left out of the paths, so an insertion into an inner list does not make the rest look changed.
  const collect = (value: Json, path: string): void => {
    if (Array.isArray(value)) for (const item of value) collect(item, path);
    else if (!isObject(value))
      values.set(`${path}=${stringifyJson(value)}`, typeof value === 'string' ? TEXT_WEIGHT : 1);
    else {
      for (const [key, child] of Object.entries(value)) {
        if (typeof child === 'object' || !TABLES.vocabulary.includes(key)) collect(child, `${path}.${key}`);
      }
    }
  };
  collect(appearance, '');
  let weight = 0;
  for (const each of values.values()) weight += each;
  const label = isObject(appearance) ? (own(appearance, 'name') ?? own(appearance, 'key')) : undefined;
  return { values, weight, label };
}

/**
 * Whether `sent` can pass for an edit of `stored`: it has the same label, and either at least half of what `stored` had
 * or nothing that `stored` had not.
 */
export function isSimilar(stored: Traits, sent: Traits): boolean {
  if (typeof stored.label === 'string' && typeof sent.label === 'string' && stored.label !== sent.label) return false;
  let shared = 0;
  for (const [value, weight] of sent.values) if (stored.values.has(value)) shared += weight;
  return shared > 0 && (shared * 2 >= stored.weight || shared === sent.weight);
}

/** The pairs that resemble each other, and in which each has more in common with the other than with any third. */
export function closestPairs<Item extends { readonly traits: Traits }>(
  stored: readonly Item[],
  sent: readonly Item[],
): [stored: Item, sent: Item][] {
  const holders = new Map<string, Item[]>();
  for (const item of stored) {
    for (const value of item.traits.values.keys()) {
      const found = holders.get(value);
      if (found === undefined) holders.set(value, [item]);
      else found.push(item);
    }
  }

  const closest = new Map<Item, { other: Item | undefined; score: number }>();
  const offer = (item: Item, other: Item, score: number): void => {
    const best = closest.get(item)?.score ?? 0;
    if (score >= best) closest.set(item, { other: score > best ? other : undefined, score });
  };
  for (const item of sent) {
    const scores = new Map<Item, number>();
    for (const [value, weight] of item.traits.values) {
      const found = holders.get(value) ?? [];
      if (found.length <= WIDESPREAD) for (const other of found) scores.set(other, (scores.get(other) ?? 0) + weight);
    }
    for (const [other, score] of scores) {
      offer(item, other, score);
      offer(other, item, score);
    }
  }

  return sent.flatMap((item): [Item, Item][] => {
    const other = closest.get(item)?.other;
    const mutual = other !== undefined && closest.get(other)?.other === item;
    return mutual && isSimilar(other.traits, item.traits) ? [[other, item]] : [];
  });
}
