/** Rule 5 of restore: which stored item each item of a list was before the client edited it. */

import type { Json } from '../api/json.ts';
import { identityOf, Item } from './item.ts';
import { elementOf, type Knowledge, memberOf } from './knowledge.ts';
import { closestPairs, resembles } from './resemblance.ts';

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
 * Matches by key, then by a unique name, then (with no key) by equal known fields and by resemblance. No stored item
 * is used twice, and position counts only between items that the client cannot tell apart. Takes linear time.
 */
export function matchItems(stored: readonly Json[], sent: readonly Json[], list: Knowledge): Matching {
  const knowledge = elementOf(list);
  const identity = identityOf(list);
  const all: Pool = {
    stored: stored.map((value) => new Item(value, knowledge, identity)),
    sent: sent.map((value) => new Item(value, knowledge, identity)),
  };
  const isKeyed = identity.keys.length > 0;

  if (isKeyed) for (const pool of poolsBy(all, (item) => item.key)) matchNamesakes(pool);
  else matchEqual(all);

  if (identity.rebuilt) matchClosest(all);
  else {
    // The one port of a Service needs no name. Among several, having none says nothing.
    const noName = isKeyed && memberOf(knowledge, 'name') && stored.length === 1 && sent.length === 1 ? '' : undefined;
    for (const pool of poolsBy(all, (item) => item.name ?? noName)) matchNamesakes(pool);
    if (isKeyed ? identity.keys.join() === 'name' : hasUniqueNames(all)) doubtRenames(all);
    else if (!isKeyed) matchEdited(all);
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

/** The last resort in a list with no key. What is left over on both sides may be edits, or deletions and additions. */
function matchEdited(pool: Pool): void {
  matchClosest(pool);
  const { stored, sent } = unsettled(pool);
  if (sent.length === 0) return;
  const allEdited =
    (stored.length === sent.length && stored.length > 1) ||
    sent.every((item, index) => stored[index] !== undefined && resembles(stored[index].traits, item.traits));
  if (allEdited && holdTheSame(stored)) pairInOrder({ stored, sent });
  else doubt({ stored, sent });
}

/** Another name makes another item. But one that differs in nothing else may well be the same one, renamed. */
function doubtRenames(pool: Pool): void {
  for (const lookalikes of poolsBy(pool, (item) => item.fingerprintWithoutName)) doubt(lookalikes);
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
