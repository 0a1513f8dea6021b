/** What list matching needs to know of one item. */

import { isObject, type Json, type JsonObject, own } from '../api/json.ts';
import { stringifyJson } from '../codec/json.ts';
import { canonicalize, canonicalField, fingerprint } from './canonicalize.ts';
import { survivingValue } from './dependents.ts';
import { elementOf, isBuiltIn, type Knowledge, memberOf } from './knowledge.ts';
import { fieldPath, type Path } from './path.ts';
import { unknownValues } from './project.ts';
import { type Traits, traitsOf } from './similarity.ts';
import { entryOf, TABLES, typeName } from './tables.ts';

export interface Identity {
  /** Dotted paths within an item. Empty if the list has no key that the client knows. */
  readonly keys: readonly string[];
  /** Controllers build the list afresh, so an item that matches nothing is new and never in doubt. */
  readonly rebuilt: boolean;
}

/** What tells the items of a list apart. A key that the client does not know is of no use: it never sends it. */
export function identityOf(list: Knowledge): Identity {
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

/** An item, with what matching asks about it. The costly answers are worked out when first needed. */
export class Item {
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
    const { keys, rebuilt } = this.#identity;
    return stringifyJson(keys.map((key) => (rebuilt ? this.#valuesAt(key) : (this.#field(key) ?? null))));
  }

  get name(): string | undefined {
    const name = this.#field('name');
    return typeof name === 'string' && name !== '' ? name : undefined;
  }

  get fingerprint(): string {
    return fingerprint(this.value, this.#knowledge);
  }

  /** What the item is about, in a list with no key: an Ingress rule's host. To have none is a subject too. */
  get subject(): string | undefined {
    const field = entryOf(TABLES.subjects, typeName(this.#knowledge.known));
    return field && stringifyJson(this.#field(field) ?? null);
  }

  fingerprintWithout(keys: readonly string[]): string {
    return fingerprint({ ...this.#fields, ...Object.fromEntries(keys.map((key) => [key, null])) }, this.#knowledge);
  }

  /** Its unknown values as text. Empty if it has none. */
  get hidden(): string {
    this.#hidden ??= this.#unknownValues
      .map(([path, value]) => stringifyJson([...path, value]))
      .sort()
      .join();
    return this.#hidden;
  }

  /** In a rebuilt list only the key fields say which item this is: all the rest changes from write to write. */
  get traits(): Traits {
    const { keys, rebuilt } = this.#identity;
    this.#traits ??= rebuilt ? this.traitsIn(keys.map(firstStep)) : traitsOf(canonicalize(this.value, this.#knowledge));
    return this.#traits;
  }

  traitsIn(fields: readonly string[]): Traits {
    return traitsOf(Object.fromEntries(fields.map((key) => [key, this.#field(key) ?? []])));
  }

  /** The known fields that its unknown values are in. None if it has an unknown field of its own. */
  get carriers(): string[] {
    const paths = this.#unknownValues.map(([path]) => path);
    return paths.some((path) => path.length === 1) ? [] : paths.map(([first]) => String(first));
  }

  /** Whether `sent` would get any unknown field if it were this item. It may have its own, or have displaced them. */
  wouldAddTo(sent: Item): boolean {
    const edit = { stored: this.#fields, sent: sent.#fields, knowledge: this.#knowledge };
    const itsOwn = new Set(unknownValues(sent.value, this.#knowledge).map(([path]) => fieldPath(path)));
    return this.#unknownValues.some(([path, value]) => {
      if (itsOwn.has(fieldPath(path))) return false;
      return path.length > 1 || survivingValue(edit, String(path[0]), value) !== undefined;
    });
  }

  /** Without those that the server would fill in again. */
  get #unknownValues(): [Path, Json][] {
    const defaults = isBuiltIn(this.#knowledge.known) ? TABLES.defaults : {};
    const all = unknownValues(this.value, this.#knowledge);
    return all.filter(([path, value]) => value !== entryOf(defaults, String(path.at(-1))));
  }

  get #fields(): JsonObject {
    return isObject(this.value) ? this.value : {};
  }

  #field(key: string): Json | undefined {
    return canonicalField(this.#fields, key, this.#knowledge);
  }

  /** A path that runs through a list gives the values of all its items, in no particular order. */
  #valuesAt(path: string): Json {
    const [first = '', ...rest] = path.split('.');
    let values = [this.#field(first) ?? null].flat();
    for (const step of rest) values = values.flatMap((value) => (isObject(value) ? (own(value, step) ?? null) : null));
    return values.map(stringifyJson).sort();
  }
}

function firstStep(path: string): string {
  return path.split('.', 1)[0] as string;
}
