/** Rule 5 of restore: which stored item each item of a list was before the client edited it. */

import { isObject, type Json, type JsonObject, own } from '../api/json.ts';
import { stringifyJson } from '../codec/json.ts';
import { appearance, fieldAppearance, fingerprint } from './appearance.ts';
import { elementOf, isBuiltIn, type Knowledge, memberOf } from './knowledge.ts';
import { unknownValues } from './project.ts';
import { closestPairs, resembles, type Traits, traitsOf } from './resemblance.ts';
import { entryOf, TABLES, typeName } from './tables.ts';

/** Each round can settle items that a rival stood in the way of. A fixed number keeps the work linear. */
const RESEMBLANCE_ROUNDS = 3;

export interface Matching {
  /** For each sent item, the stored item that it is. None for a new one. */
  readonly partners: (Json | undefined)[];
  /** Stored items with unknown fields, of which it cannot be told whether they were deleted or which item they became. */
  readonly doubtful: Json[];
}

interface Identity {
  /** Dotted paths within an item. Empty if the list has no key that the client knows. */
  readonly keys: readonly string[];
  /** Controllers build the list afresh, so an item that matches nothing is new and never in doubt. */
  readonly rebuilt: boolean;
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

function identityOf(list: Knowledge): Identity {
  const item = elementOf(list);
  const usable = (keys: readonly string[]): string[] => keys.filter((key) => memberOf(item, firstStep(key)));
  const rebuilt = entryOf(TABLES.rebuiltLists, typeName(item.known));
  if (rebuilt !== undefined) return { keys: usable(rebuilt), rebuilt: true };
  for (const type of [list.served, list.known]) {
    const keys = type.is === 'list' ? usable(type.keys) : [];
    if (keys.length > 0) return { keys, rebuilt: false };
  }
  // By the API conventions, conditions go by type, though many a Go type and CRD does not declare it.
  const isCondition = usable(['type', 'status', 'reason']).length === 3;
  return { keys: isCondition ? ['type'] : [], rebuilt: isCondition };
}

/** Items that share a key or a name. Most often there is one on each side, but keys can repeat, as in `env`. */
function matchNamesakes(pool: Pool): void {
  if (pool.stored.length > 1 || pool.sent.length > 1) {
    matchEqual(pool);
    matchClosest(pool);
  }
  const { stored, sent } = unsettled(pool);
  if (sent.length === 0) return;
  if (sent.length <= stored.length && holdTheSame(stored)) pairInOrder(stored, sent);
  else doubt(stored);
}

function matchEqual(pool: Pool): void {
  for (const { stored, sent } of poolsBy(pool, (item) => item.fingerprint)) {
    // With fewer twins than before, nothing tells which of them went.
    if (sent.length >= stored.length || holdTheSame(stored)) pairInOrder(stored, sent);
    else doubt(stored);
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
  if (allEdited && holdTheSame(stored)) pairInOrder(stored, sent);
  else doubt(stored);
}

/** Another name makes another item. But one that differs in nothing else may well be the same one, renamed. */
function doubtRenames(pool: Pool): void {
  for (const { stored } of poolsBy(pool, (item) => item.fingerprintWithoutName)) doubt(stored);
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

function pairInOrder(stored: readonly Item[], sent: readonly Item[]): void {
  for (const [index, item] of sent.slice(0, stored.length).entries()) pair(stored[index] as Item, item);
}

function pair(stored: Item, sent: Item): void {
  stored.partner = sent;
  sent.partner = stored;
}

/** Doubt matters only where a field is at stake. */
function doubt(stored: readonly Item[]): void {
  for (const item of stored) item.inDoubt = item.hidden !== '';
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

function firstStep(path: string): string {
  return path.split('.', 1)[0] as string;
}

/** An item, with what matching asks about it. The costly answers are worked out when first needed. */
class Item {
  readonly value: Json;
  partner: Item | undefined;
  inDoubt = false;
  readonly #knowledge: Knowledge;
  readonly #identity: Identity;
  #hidden: string | undefined;
  #traits: Traits | undefined;

  constructor(value: Json, knowledge: Knowledge, identity: Identity) {
    this.value = value;
    this.#knowledge = knowledge;
    this.#identity = identity;
  }

  get key(): string {
    return stringifyJson(this.#identity.keys.map((path) => this.#keyAt(path)));
  }

  get name(): string | undefined {
    const name = this.#field('name');
    return typeof name === 'string' && name !== '' ? name : undefined;
  }

  get fingerprint(): string {
    return fingerprint(this.value, this.#knowledge);
  }

  get fingerprintWithoutName(): string {
    return fingerprint({ ...this.#fields, name: null }, this.#knowledge);
  }

  /** Its unknown values as text, but for those that the server would fill in again. Empty if nothing is at stake. */
  get hidden(): string {
    const defaults = isBuiltIn(this.#knowledge.known) ? TABLES.defaults : {};
    this.#hidden ??= unknownValues(this.value, this.#knowledge)
      .filter(([path, value]) => value !== entryOf(defaults, String(path.at(-1))))
      .map(([path, value]) => stringifyJson([...path, value]))
      .sort()
      .join();
    return this.#hidden;
  }

  /** In a rebuilt list only the key fields say which item this is: all the rest changes from write to write. */
  get traits(): Traits {
    const { keys, rebuilt } = this.#identity;
    this.#traits ??= traitsOf(
      rebuilt
        ? Object.fromEntries(keys.map(firstStep).map((key) => [key, this.#field(key) ?? []]))
        : appearance(this.value, this.#knowledge),
    );
    return this.#traits;
  }

  get #fields(): JsonObject {
    return isObject(this.value) ? this.value : {};
  }

  #field(key: string): Json | undefined {
    return fieldAppearance(this.#fields, key, this.#knowledge);
  }

  /** A path that runs through a list gives the values of all its items, in no particular order. */
  #keyAt(path: string): Json {
    const [first = '', ...rest] = path.split('.');
    let values = [this.#field(first) ?? null].flat();
    for (const step of rest) values = values.flatMap((value) => (isObject(value) ? (own(value, step) ?? null) : null));
    return values.map(stringifyJson).sort();
  }
}
