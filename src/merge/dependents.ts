/** Principles 7 and 8 of restore: unknown fields that cannot stay as they are once the client has edited a sibling. */

import { isObject, type Json, type JsonObject, own, withValue } from '../api/json.ts';
import { canonicalField, isEdited } from './canonicalize.ts';
import { type Knowledge, memberOf, servedField } from './knowledge.ts';
import { isBlank, isZero } from './project.ts';
import { entryOf, TABLES, typeName } from './tables.ts';

/** One struct, before and after the client's edit. */
export interface StructEdit {
  readonly stored: JsonObject;
  readonly sent: JsonObject;
  readonly knowledge: Knowledge;
}

/** The value that the unknown field `key` has after the edit: the stored one, a clamped one, or none. */
export function survivingValue(edit: StructEdit, key: string, value: Json): Json | undefined {
  return isDisplaced(edit, key, value) || isDeselected(edit, key) ? undefined : rederive(edit, key, value);
}

/**
 * `sent` without the shell of a member that the client replaced. It sees a `valueFrom` of an unknown sort as `{}`, and
 * may well leave that in place when it sets `value`.
 */
export function withoutDisplacedShells(edit: StructEdit): JsonObject {
  const { stored, knowledge } = edit;
  const rivals = entryOf(TABLES.exclusive, typeName(knowledge.known)) ?? [];
  let { sent } = edit;
  if (!rivals.some((key) => isChosen(edit, key))) return sent;
  for (const key of rivals) {
    const [before, after] = [own(stored, key), own(sent, key)];
    const isShell = isObject(before) && !isZero(before) && isObject(after) && isZero(after);
    if (isShell && !isEdited(stored, sent, key, knowledge)) sent = withValue(sent, [key], undefined);
  }
  return sent;
}

/** The client chose another member of the one-of that `key` is in. */
function isDisplaced(edit: StructEdit, key: string, value: Json): boolean {
  const { stored, sent, knowledge } = edit;
  const rivals = entryOf(TABLES.exclusive, typeName(knowledge.known));
  if (rivals?.includes(key) && rivals.some((rival) => isChosen(edit, rival))) return true;

  const oneOfAt = (name: string): string | undefined =>
    servedField(knowledge, name)?.oneOf ?? memberOf(knowledge, name)?.known.oneOf;
  const isChosenIn = (oneOf: string): boolean =>
    fieldNames(knowledge).some((name) => oneOfAt(name) === oneOf && isChosen(edit, name));
  const field = servedField(knowledge, key);
  if (field !== undefined) return field.oneOf !== undefined && isChosenIn(field.oneOf);

  // A struct that is newer than the schema is the member of a one-of that would otherwise have had none.
  if (!isObject(value)) return false;
  return fieldNames(knowledge).some((name) => {
    const oneOf = own(sent, name) === undefined ? undefined : oneOfAt(name);
    if (oneOf === undefined || !isChosen(edit, name)) return false;
    return !fieldNames(knowledge).some((other) => oneOfAt(other) === oneOf && isSet(stored, other, knowledge));
  });
}

/** The client changed a discriminator that named `key`. */
function isDeselected({ stored, sent, knowledge }: StructEdit, key: string): boolean {
  return TABLES.discriminators.some((discriminator) => {
    const before = own(stored, discriminator);
    const named = typeof before === 'string' && before.toLowerCase() === key.toLowerCase();
    return named && isEdited(stored, sent, discriminator, knowledge);
  });
}

function rederive({ stored, sent, knowledge }: StructEdit, key: string, value: Json): Json | undefined {
  const derivation = entryOf(entryOf(TABLES.derived, typeName(knowledge.known)) ?? {}, key);
  if (derivation === undefined) return value;
  const edited = (sources: readonly string[] = []): string[] =>
    sources.filter((source) => isEdited(stored, sent, source, knowledge));
  const count = (source: string): number => {
    const seen = canonicalField(sent, source, knowledge);
    return typeof seen === 'number' ? seen : 0;
  };
  if (edited(derivation.droppedWith).length > 0) return undefined;
  if (typeof value !== 'number') return value;
  const raised = Math.max(value, ...edited(derivation.atLeast).map(count));
  return Math.min(raised, ...edited(derivation.atMost).map(count));
}

/** Sending back a member that was there already is no choice. */
function isChosen({ stored, sent, knowledge }: StructEdit, key: string): boolean {
  return isSet(sent, key, knowledge) && !isSet(stored, key, knowledge);
}

function isSet(struct: JsonObject, key: string, knowledge: Knowledge): boolean {
  const value = own(struct, key);
  return value !== undefined && !isBlank(value, memberOf(knowledge, key)?.known ?? servedField(knowledge, key));
}

function fieldNames({ known, served }: Knowledge): string[] {
  return [known, served].flatMap((type) => (type.is === 'struct' ? [...type.fields.keys()] : []));
}
