/**
 * The stored object + what an old client sent + what it knows → the object that it intended.
 *
 *  1. A field that the client knows is as sent. If it is absent, it was deleted.
 *  2. A field that it does not know keeps its stored value, whether or not the schema has it.
 *  3. A field that it sent is as sent, known or not.
 *  4. Deleting a known parent deletes its unknown children. A struct that Go cannot leave out is empty, not deleted.
 *  5. Lists come out in the client's order, and an item keeps the unknown fields of the item that it was (match.ts).
 *  6. A value that the client's library made up is no edit (client-defaults.ts).
 *  7. A member of a one-of that the client chose replaces an unknown member (dependents.ts).
 *  8. An unknown status field follows the known ones that it is derived from (dependents.ts).
 *  9. `managedFields` stays as stored for a client that predates its present form.
 * 10. Nothing changes in passing: each value is the very one that was sent or stored.
 */

import { equal, isObject, type Json, type JsonObject, own, put } from '../api/json.ts';
import { type StructEdit, survivingValue, withoutDisplacedShells } from './dependents.ts';
import type { Finding } from './findings.ts';
import {
  becamePointer,
  canLose,
  elementOf,
  hasItemsWithFields,
  isBuiltIn,
  isManagedFields,
  isOutdatedManagedFields,
  type Knowledge,
  type Member,
  memberOf,
} from './knowledge.ts';
import { appliesDefaults, withoutDecodingDefaults } from './client-defaults.ts';
import { matchItems } from './match.ts';
import { fieldPath, type Path, pathOf, type Trail } from './path.ts';
import { fits, holdsSomething, isBlank, isZero, project, unknownPaths } from './project.ts';
import type { Provenance } from './provenance.ts';

export { withoutClientDefaults } from './client-defaults.ts';

export interface Restored<Value extends Json = JsonObject> {
  readonly intended: Value;
  /** With a `doubt` among them, `intended` must not be stored. */
  readonly findings: Finding[];
}

export interface RestoreOptions {
  readonly subresource?: string | undefined;
  /** Set when `sent` is the result of a patch. Only what the patch replaced is restored. */
  readonly provenance?: Provenance;
}

interface Walk extends RestoreOptions {
  readonly findings: Finding[];
}

interface Place extends Trail {
  readonly parent: Place | undefined;
  /** The stored struct that this is a field of. */
  readonly owner?: JsonObject;
  /** The server takes no notice of this part of the write, so nothing in it is at stake. */
  readonly ignored: boolean;
}

/** Never throws: where the client's intent cannot be told, the findings include a `doubt`. */
export function restore(
  current: JsonObject,
  sent: JsonObject,
  knowledge: Knowledge,
  options?: RestoreOptions,
): Restored;
export function restore(current: Json, sent: Json, knowledge: Knowledge, options?: RestoreOptions): Restored<Json>;
export function restore(current: Json, sent: Json, knowledge: Knowledge, options?: RestoreOptions): Restored<Json> {
  const walk: Walk = { ...options, findings: [] };
  const intended = restoreValue(current, sent, knowledge, undefined, walk);
  return { intended, findings: walk.findings };
}

function restoreValue(
  stored: Json | undefined,
  sent: Json,
  knowledge: Knowledge,
  at: Place | undefined,
  walk: Walk,
): Json {
  const { known } = knowledge;
  if (known.is === 'scalar') return sent;
  let before = stored;
  if (walk.provenance?.wasRelocated(sent)) before = walk.provenance.originOf(sent);
  else if (stored !== undefined && walk.provenance?.wasRemoved(stored)) before = undefined;
  if (before === sent) return sent;

  if (Array.isArray(sent) && hasItemsWithFields(knowledge)) {
    return restoreList(Array.isArray(before) ? before : [], sent, knowledge, at, walk);
  }
  if (known.is === 'list' || !isObject(sent)) return sent;
  if (known.is === 'struct') return restoreStruct(isObject(before) ? before : undefined, sent, knowledge, at, walk);
  return known.value.is === 'scalar' ? sent : restoreMap(isObject(before) ? before : {}, sent, knowledge, at, walk);
}

function restoreStruct(
  before: JsonObject | undefined,
  written: JsonObject,
  knowledge: Knowledge,
  at: Place | undefined,
  walk: Walk,
): JsonObject {
  const stored = before ?? {};
  // A patch that edits a struct in place leaves out only what it means to delete.
  const isReplaced = before !== undefined && walk.provenance?.originOf(written) !== before;
  let sent = written;
  if (isReplaced) {
    sent = withoutDecodingDefaults(stored, sent, knowledge, (field) => isUnder(at, field));
    sent = withoutDisplacedShells({ stored, sent, knowledge });
  }
  const edit: StructEdit = { stored, sent, knowledge };
  const placeOf = (step: string): Place => ({
    parent: at,
    step,
    owner: stored,
    ignored: at === undefined ? isIgnored(step, knowledge, walk.subresource) : at.ignored,
  });

  const intended: JsonObject = {};
  for (const key of Object.keys(sent)) {
    const value = restoreSentField(edit, key, placeOf(key), walk);
    if (value !== undefined) put(intended, key, value);
  }
  for (const key of isReplaced ? Object.keys(stored) : []) {
    if (Object.hasOwn(sent, key) || walk.provenance?.hadNull(written, key)) continue;
    const value = restoreAbsentField(edit, key, placeOf(key), walk);
    if (value !== undefined) put(intended, key, value);
  }
  return intended;
}

function restoreSentField(edit: StructEdit, key: string, at: Place, walk: Walk): Json | undefined {
  const { knowledge } = edit;
  const stored = own(edit.stored, key);
  const sent = edit.sent[key] as Json;
  // One empty entry is how any client asks the server to forget the managers.
  if (isOutdatedManagedFields(knowledge, key)) return equal(sent, [{}]) ? sent : stored;

  const member = memberOf(knowledge, key);
  if (member === undefined) {
    const isFromStore = walk.provenance !== undefined && sent === stored;
    if (!isFromStore && holdsSomething(knowledge, key, sent))
      walk.findings.push({ is: 'unexpected', path: pathOf(at) });
    return sent;
  }
  if (walk.provenance === undefined) {
    if (sent === null && (isBuiltIn(knowledge.known) || isAlwaysThere(member))) {
      return stored === undefined ? undefined : restoreAbsentField(edit, key, at, walk);
    }
    // The client has to write a zero where the server has nothing.
    if (stored === undefined && becamePointer(member) && isBlank(sent, member.known)) return undefined;
  }
  return restoreValue(stored, sent, member.knowledge, at, walk);
}

function restoreAbsentField(edit: StructEdit, key: string, at: Place, walk: Walk): Json | undefined {
  const { knowledge } = edit;
  const stored = edit.stored[key] as Json;
  // The server would put these back by itself.
  if (isManagedFields(knowledge, key) || (stored === null && isBuiltIn(knowledge.known))) return stored;

  const member = memberOf(knowledge, key);
  if (member === undefined || !canHold(member, stored)) {
    const value = survivingValue(edit, key, stored);
    if (value !== undefined && !at.ignored && holdsSomething(knowledge, key, value))
      walk.findings.push({ is: 'kept', path: pathOf(at) });
    return value;
  }
  if (!isAlwaysThere(member) || !isObject(stored)) return undefined;
  const rest = restoreValue(stored, {}, member.knowledge, at, walk);
  return isZero(rest) && !(isZero(stored) && isBuiltIn(knowledge.known)) ? undefined : rest;
}

function restoreMap(stored: JsonObject, sent: JsonObject, map: Knowledge, at: Place | undefined, walk: Walk): Json {
  const element = elementOf(map);
  const intended: JsonObject = {};
  for (const [step, value] of Object.entries(sent)) {
    const place = { parent: at, step, isMapKey: true, ignored: at?.ignored ?? false };
    put(intended, step, restoreValue(own(stored, step), value, element, place, walk));
  }
  return intended;
}

function restoreList(stored: Json[], sent: Json[], list: Knowledge, at: Place | undefined, walk: Walk): Json {
  const element = elementOf(list);
  const ignored = at?.ignored ?? false;
  const worthMatching = canLose(list) || appliesDefaults(list) || project(stored, list) !== stored;

  // Which items a patch edited in place, or removed, is a matter of record.
  const { provenance } = walk;
  const unclaimed = new Set(provenance && stored);
  const partners = sent.map((item) => {
    const origin = provenance?.originOf(item);
    return origin !== undefined && (unclaimed.delete(origin) || provenance?.wasRelocated(item)) ? origin : undefined;
  });
  const candidates = provenance ? [...unclaimed].filter((item) => !provenance.wasRemoved(item)) : stored;

  if (worthMatching && candidates.length > 0) {
    const open = sent.filter((_, index) => partners[index] === undefined);
    const matching = matchItems(candidates, open, list);
    if (matching.doubtful.length > 0 && !ignored)
      walk.findings.push(doubtAbout(matching.doubtful, element, pathOf(at)));
    let next = 0;
    for (const [index, partner] of partners.entries()) {
      if (partner === undefined) partners[index] = matching.partners[next++];
    }
  }
  return sent.map((item, step) => restoreValue(partners[step], item, element, { parent: at, step, ignored }, walk));
}

/** Principle 4. */
function isAlwaysThere({ known }: Member): boolean {
  return known.type.is === 'struct' && !known.pointer;
}

/** A client drops a value of another type than its own, and a zero that it cannot tell from absence. */
function canHold(member: Member, stored: Json): boolean {
  const isDroppedZero = becamePointer(member) && member.known.type.is === 'scalar' && isZero(stored);
  return fits(stored, member.known.type) && !isDroppedZero;
}

/** Whether the server disregards the top-level field `key` in a write to this subresource. */
function isIgnored(key: string, root: Knowledge, subresource: string | undefined): boolean {
  if (subresource === 'status' || subresource === 'approval') return key !== 'status' && key !== 'metadata';
  // A custom resource may have no status subresource, and then its status is written with the rest.
  return key === 'status' && isBuiltIn(root.known) && memberOf(root, 'metadata') !== undefined;
}

function isUnder(at: Place | undefined, field: string): boolean {
  return at !== undefined && ((at.owner !== undefined && own(at.owner, field) === true) || isUnder(at.parent, field));
}

function doubtAbout(items: readonly Json[], element: Knowledge, list: Path): Finding {
  const fields = new Set(items.flatMap((item) => unknownPaths(item, element).map(fieldPath)));
  const message =
    `cannot tell which items of ${fieldPath(list)} were edited and which were replaced, and they hold fields that this ` +
    `client does not know (${[...fields].slice(0, 5).join(', ')}). Edit one item at a time, remove and add items in ` +
    'separate writes, or use a newer client';
  return { is: 'doubt', path: list, message };
}
