/** Principle 5 of restore: which stored item each item of a list was before the client edited it. */

import type { Json } from '../api/json.ts';
import { identityOf, Item } from './item.ts';
import { elementOf, type Knowledge, memberOf } from './knowledge.ts';
import { closestPairs, isSimilar, type Traits } from './similarity.ts';

/** Each round can settle items that a rival stood in the way of. A fixed number keeps the work linear. */
const RESEMBLANCE_ROUNDS = 3;
/** With more possible partners than this, an unknown field is taken to be at stake without a look at each. */
const MAX_RIVALS = 16;

export interface Matching {
  /** For each sent item, the stored item that it is. None for a new one. */
  readonly partners: (Json | undefined)[];
  /** Stored items with unknown fields, of which it cannot be told whether they were deleted or which item they became. */
  readonly doubtful: Json[];
}

/** Items that are still to be matched, and may be each other's. */
interface Pool {
  readonly stored: Item[];
  readonly sent: Item[];
}

/**
 * Matches by key (with no key, by equal known fields), then by name, then by resemblance. No stored item is used
 * twice, and position counts only between items that the client cannot tell apart. Takes linear time.
 */
export function matchItems(stored: readonly Json[], sent: readonly Json[], list: Knowledge): Matching {
  const knowledge = elementOf(list);
  const identity = identityOf(list);
  const all: Pool = {
    stored: stored.map((value) => new Item(value, knowledge, identity)),
    sent: sent.map((value) => new Item(value, knowledge, identity)),
  };
  const { keys } = identity;
  const isKeyed = keys.length > 0;

  if (isKeyed) for (const pool of poolsBy(all, (item) => item.key)) matchNamesakes(pool);
  else matchEqual(all);

  if (identity.rebuilt) matchClosest(all);
  else {
    const hasNames = memberOf(knowledge, 'name') !== undefined;
    if (isKeyed && hasNames) undoCrossings(all);
    // The one port of a Service needs no name. Among several, having none says nothing.
    const noName = isKeyed && hasNames && stored.length === 1 && sent.length === 1 ? '' : undefined;
    for (const pool of poolsBy(all, (item) => item.name ?? item.subject ?? noName)) matchNamesakes(pool);
    // A key of several fields takes in settings, such as a spread constraint's `whenUnsatisfiable`, which get edited.
    if (keys.length > 1 && !hasNames) matchClosest(all);
    if (isKeyed || hasUniqueNames(all)) doubtRenames(all, isKeyed ? keys : ['name']);
    else matchEdited(all);
  }

  return {
    partners: all.sent.map((item) => item.partner?.value),
    doubtful: identity.rebuilt ? [] : all.stored.filter((item) => item.inDoubt).map((item) => item.value),
  };
}

/** Items that share a key or a name. Most often there is one on each side, but keys can repeat, as in `env`. */
function matchNamesakes(pool: Pool): void {
  if (pool.stored.length > 1 || pool.sent.length > 1) {
    matchEqual(pool);
    matchClosest(pool);
  }
  const { stored, sent } = unsettled(pool);
  if (sent.length === 0) return;
  if (sent.length <= stored.length && holdTheSame(stored)) pairInOrder({ stored, sent });
  else doubt({ stored, sent });
}

/**
 * An item may have taken over the key of another, as when port numbers shift. If both names are still there, they
 * decide. If only one is, the item may as well have been renamed.
 */
function undoCrossings(pool: Pool): void {
  const isLoose = (item: Item): boolean => item.name !== undefined && item.name !== item.partner?.name;
  const byName = (items: Item[]): Map<string | undefined, Item> =>
    new Map(items.filter(isLoose).map((item) => [item.name, item]));
  const [storedByName, sentByName] = [byName(pool.stored), byName(pool.sent)];
  for (const item of pool.stored) {
    const { partner } = item;
    if (partner === undefined || partner.name === item.name) continue;
    const [otherStored, otherSent] = [storedByName.get(partner.name), sentByName.get(item.name)];
    if (otherStored && otherSent) item.partner = partner.partner = undefined;
    else if (otherSent) doubt({ stored: [item], sent: [partner, otherSent] });
    else if (otherStored && otherStored.hidden !== item.hidden) doubt({ stored: [item, otherStored], sent: [partner] });
  }
}

function matchEqual(pool: Pool): void {
  for (const twins of poolsBy(pool, (item) => item.fingerprint)) {
    // A client that sends the unknown fields too has said which twin is which.
    if (twins.stored.length > 1)
      for (const same of poolsBy(twins, (item) => item.hidden || undefined)) pairInOrder(same);
    const rest = unsettled(twins);
    // With fewer twins than before, nothing tells which of them went.
    if (rest.sent.length >= rest.stored.length || holdTheSame(rest.stored)) pairInOrder(rest);
    else doubt(rest);
  }
}

function matchClosest(pool: Pool): void {
  for (let round = 0; round < RESEMBLANCE_ROUNDS; round++) {
    const { stored, sent } = unsettled(pool);
    const pairs = stored.length > 0 && sent.length > 0 ? closestPairs(stored, sent) : [];
    if (pairs.length === 0) return;
    for (const [before, after] of pairs) pair(before, after);
  }
}

/**
 * Unknown values that lie deeper in an item go with the part that holds them, however much the rest changed: a rule
 * that gets other peers keeps its port ranges.
 */
function matchCarriers(pool: Pool): void {
  const { stored, sent } = unsettled(pool);
  const fields = [...new Set(stored.flatMap((item) => item.carriers))];
  const partsOf = (items: Item[]): { item: Item; traits: Traits }[] =>
    items.map((item) => ({ item, traits: item.traitsIn(fields) }));
  for (const [before, after] of closestPairs(partsOf(stored), partsOf(sent))) {
    if (before.item.carriers.length > 0) pair(before.item, after.item);
  }
}

/** The last resort in a list with no key. What is left over on both sides may be edits, or deletions and additions. */
function matchEdited(pool: Pool): void {
  matchClosest(pool);
  matchCarriers(pool);
  const { stored, sent } = unsettled(pool);
  if (sent.length === 0) return;
  const allEdited =
    (stored.length === sent.length && stored.length > 1) ||
    sent.every((item, index) => stored[index] !== undefined && isSimilar(stored[index].traits, item.traits));
  if (allEdited && holdTheSame(stored)) pairInOrder({ stored, sent });
  else doubt({ stored, sent });
}

/** Another key makes another item. But one that differs in nothing else may well be the same one, renamed. */
function doubtRenames(pool: Pool, keys: readonly string[]): void {
  // Conditions of different types often look alike, and none is ever renamed.
  if (keys.join() === 'type') return;
  for (const lookalikes of poolsBy(pool, (item) => item.fingerprintWithout(keys))) doubt(lookalikes);
}

function hasUniqueNames(pool: Pool): boolean {
  return [pool.stored, pool.sent].every((items) => {
    const names = new Set(items.map((item) => item.name));
    return names.size === items.length && !names.has(undefined);
  });
}

function holdTheSame(stored: readonly Item[]): boolean {
  return stored.length === 1 || stored.every((item) => item.hidden === stored[0]?.hidden);
}

function pairInOrder({ stored, sent }: Pool): void {
  for (const [index, item] of sent.slice(0, stored.length).entries()) pair(stored[index] as Item, item);
}

function pair(stored: Item, sent: Item): void {
  stored.partner = sent;
  sent.partner = stored;
}

/** Doubt matters only where a field is at stake: where being one of the sent items would change the result. */
function doubt({ stored, sent }: Pool): void {
  for (const item of stored) {
    item.inDoubt = item.hidden !== '' && (sent.length > MAX_RIVALS || sent.some((other) => item.wouldAddTo(other)));
  }
}

function unsettled(pool: Pool): Pool {
  const isOpen = (item: Item): boolean => item.partner === undefined && !item.inDoubt;
  return { stored: pool.stored.filter(isOpen), sent: pool.sent.filter(isOpen) };
}

/** The unsettled items grouped by `label`, for each label that both sides have. */
function poolsBy(pool: Pool, label: (item: Item) => string | undefined): Pool[] {
  const { stored, sent } = unsettled(pool);
  if (stored.length === 0 || sent.length === 0) return [];
  const pools = new Map<string | undefined, Pool>();
  for (const item of stored) {
    const text = label(item);
    const found = pools.get(text);
    if (found !== undefined) found.stored.push(item);
    else if (text !== undefined) pools.set(text, { stored: [item], sent: [] });
  }
  for (const item of sent) pools.get(label(item))?.sent.push(item);
  return [...pools.values()].filter((found) => found.sent.length > 0);
}
