/** What list matching needs to know of one item. */

import { isObject, type Json, type JsonObject, own } from '../api/json.ts';
import { canonicalField, canonicalize } from './canonicalize.ts';
import { elementOf, type Knowledge, memberOf } from './knowledge.ts';
import { valuesAtStake } from './project.ts';
import { type Traits, traitsOf } from './similarity.ts';
import { entryOf, TABLES, typeName } from './tables.ts';

/** What tells the items of one list apart. */
export interface Identity {
  /** What the client knows of an item. */
  readonly knowledge: Knowledge;
  /** Dotted paths within an item. A key that the client does not know is left out, because it is never sent. */
  readonly keys: readonly string[];
  /** The field that says what an item with no name is about, such as an Ingress rule's `host`. */
  readonly subject: string | undefined;
  /** Controllers build the list afresh for each write, so only the keys of an item say which one it is. */
  readonly rebuilt: boolean;
}

export function identityOf(list: Knowledge): Identity {
  const knowledge = elementOf(list);
  const type = typeName(knowledge.known);
  const isKnown = (path: string): boolean => memberOf(knowledge, firstStep(path)) !== undefined;
  // By the API conventions, conditions go by type, though many a Go type and CRD does not declare it.
  const isCondition = ['type', 'status', 'reason'].every(isKnown);
  const rebuiltKeys = entryOf(TABLES.rebuiltLists, type) ?? (isCondition ? ['type'] : undefined);
  const declared = [list.served, list.known].map((each) => (each.is === 'list' ? each.keys : []));
  const keys = (rebuiltKeys ?? declared.find((each) => each.some(isKnown)) ?? []).filter(isKnown);
  return { knowledge, keys, subject: entryOf(TABLES.subjects, type), rebuilt: rebuiltKeys !== undefined };
}

/** An item of a stored or a sent list. What is costly to know about it is worked out only when matching asks. */
export class Item {
  readonly value: Json;
  readonly index: number;
  /** The same item in the other version of the list. */
  partner: Item | undefined;
  /**
   * `similar` is a guess. So is `twin`, for one of several items that look the same; if no guess can be made, it has no
   * partner. A patch deleted a `removed` item by name. An item with no verdict matched nothing.
   */
  verdict: 'sure' | 'similar' | 'twin' | 'removed' | undefined;
  readonly #identity: Identity;
  #hidden: string | undefined;

  constructor(value: Json, index: number, identity: Identity) {
    this.value = value;
    this.index = index;
    this.#identity = identity;
  }

  get fields(): JsonObject {
    return isObject(this.value) ? this.value : {};
  }

  get key(): string | undefined {
    const { keys, rebuilt } = this.#identity;
    if (keys.length === 0) return undefined;
    return JSON.stringify(keys.map((key) => (rebuilt ? this.#valuesAt(key) : this.#field(key))));
  }

  /** Its name, or else its subject. To have no subject is a subject too: an Ingress rule with no host is for all hosts. */
  get name(): string | undefined {
    const { subject } = this.#identity;
    const name = subject === undefined ? this.#field('name') : JSON.stringify(this.#field(subject) ?? null);
    return typeof name === 'string' && name !== '' ? name : undefined;
  }

  /** Its known fields as text. */
  get fingerprint(): string {
    return JSON.stringify(canonicalize(this.value, this.#identity.knowledge));
  }

  /** Its unknown fields as text. Empty if it has none. */
  get hidden(): string {
    this.#hidden ??= valuesAtStake(this.value, this.#identity.knowledge)
      .map((entry) => JSON.stringify(entry))
      .sort()
      .join();
    return this.#hidden;
  }

  get traits(): Traits {
    const { knowledge, keys, rebuilt } = this.#identity;
    if (rebuilt) return traitsOf(Object.fromEntries(keys.map(firstStep).map((key) => [key, this.#field(key) ?? []])));
    const seen = canonicalize(this.fields, knowledge) as JsonObject;
    if (keys.length === 0) return traitsOf(seen);
    // Two hints for items with few values to compare: a volume of an unknown sort shows nothing but its key, and the
    // only port of a Service needs no name.
    const apartFromKey = JSON.stringify(Object.entries(seen).filter(([field]) => !keys.includes(field)));
    const isNameless = memberOf(knowledge, 'name') !== undefined && this.name === undefined;
    return traitsOf(seen, isNameless ? [apartFromKey, 'no name'] : [apartFromKey]);
  }

  #field(key: string): Json | undefined {
    return canonicalField(this.fields, key, this.#identity.knowledge);
  }

  /** A path that runs through a list gives the values of all its items, in no particular order. */
  #valuesAt(path: string): Json {
    const [first = '', ...rest] = path.split('.');
    let values = [this.#field(first) ?? null].flat();
    for (const step of rest) values = values.flatMap((value) => (isObject(value) ? (own(value, step) ?? null) : null));
    return values.map((value) => JSON.stringify(value)).sort();
  }
}

function firstStep(path: string): string {
  return path.split('.', 1)[0] as string;
}
