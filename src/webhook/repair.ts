/** (plan, the object under review, an old webhook's patch) → the patch that the same webhook would send today. */

import { equal, type Json, type JsonObject, listAt, stringAt, valueAt } from '../api/json.ts';
import type { Release } from '../api/release.ts';
import type { RequestInfo } from '../api/request.ts';
import type { Client } from '../client/client.ts';
import { equalButForNulls } from '../merge/amend-patch.ts';
import { type Finding, pathsOf } from '../merge/findings.ts';
import { parsePointer } from '../merge/json-patch.ts';
import { type Knowledge, knowledgeAt } from '../merge/knowledge.ts';
import { amendPatch, applyPatch } from '../merge/patch.ts';
import { valueAtPath } from '../merge/path.ts';
import { unknownPaths } from '../merge/project.ts';
import { Provenance } from '../merge/provenance.ts';
import { NEWEST_RELEASE } from '../schema/catalog.ts';
import { type Plan, planFor, servedTypeOf } from '../skew/plan.ts';
import { hasUnknownWriter, removals } from '../skew/removals.ts';
import { resolveWrite } from '../skew/write.ts';
import { withoutStrayFields } from './shifted-items.ts';

/**
 * A review does not give the server's release, and the webhook's pod may have no right to ask. No answer is needed,
 * because the object shows which fields the server has. Taking the server for newer than the schema keeps every field
 * that the webhook's release lacks, including those that the schema lacks too.
 */
const SERVER_RELEASE: Release = NEWEST_RELEASE + 1;

export interface Repair {
  /** The operations to answer with. None if the webhook's own give the right object. */
  readonly patch: Json | undefined;
  /** With a `doubt` among them, the request must be denied. */
  readonly findings: readonly Finding[];
}

/** No shim applies: a webhook sees the object as the server has it, and would do so with current libraries too. */
export function planReview(request: RequestInfo, webhook: Client): Plan {
  return planFor({ request, client: webhook, serverRelease: SERVER_RELEASE }, []);
}

/**
 * A webhook's patch is the difference that its own types made to the object, so a `remove` in it may be no wish. The
 * patched object is therefore restored as if the webhook had sent it in a PUT. Throws a StatusError for a patch that
 * does not apply.
 */
export function repairPatch(plan: Plan, object: JsonObject, operations: Json): Repair {
  const { knowledge } = plan;
  if (knowledge === undefined) return { patch: undefined, findings: [] };
  const provenance = new Provenance();
  const patched = applyPatch(object, { type: 'json', body: operations }, undefined, provenance);
  // A webhook that writes unknown fields can see them, so it leaves none behind by accident.
  let isSighted: boolean | undefined;
  const seesMore = (): boolean =>
    (isSighted ??= listAt(operations).some((each) => writesUnknownField(each, knowledge)));
  const cleaned = withoutStrayFields(patched, knowledge, provenance);
  const sent = cleaned === patched || seesMore() ? patched : cleaned;

  const body = { is: 'object', object: sent, encoding: 'json', atRisk: true, untyped: false, defaulted: true } as const;
  const { intended, findings: all } = resolveWrite(plan, body, object, 0);
  // An unknown field that the patch merely left in place says nothing about what the webhook knows.
  let findings = all.filter(
    (finding) =>
      finding.is !== 'unexpected' ||
      (!equal(valueAtPath(object, finding.path), valueAtPath(sent, finding.path)) && seesMore()),
  );
  // Items that were edited in place still hold their fields, however little they now resemble their former selves.
  if (findings.some(isLoss) && unknownPaths(sent, knowledge).length >= unknownPaths(object, knowledge).length) {
    findings = findings.filter((finding) => !isLoss(finding));
  }

  // Old libraries write nulls, such as `creationTimestamp`, that the server reads as nothing.
  const isRight = pathsOf(findings, 'kept', 'guessed').length === 0 && equalButForNulls(patched, intended);
  const patch = isRight ? undefined : amendPatch({ type: 'json', body: [] }, object, intended, undefined).body;
  return { patch, findings };
}

/** For an observer: the fields that the patch removes, if the proxy cannot tell whether the webhook knows them. */
export function removedBy(plan: Plan, object: JsonObject, operations: Json): Finding[] {
  if (!hasUnknownWriter({ ...plan, request: { ...plan.request, verb: 'update' } })) return [];
  const patched = applyPatch(object, { type: 'json', body: operations }, undefined);
  const type = plan.kind === undefined ? undefined : servedTypeOf(plan);
  return removals(object, patched, type).map(({ path }) => ({ is: 'removed', path }));
}

function isLoss({ is }: Finding): boolean {
  return is === 'doubt' || is === 'dropped';
}

function writesUnknownField(operation: Json, root: Knowledge): boolean {
  const value = valueAt(operation, 'value');
  if (value === undefined || value === null || stringAt(operation, 'op') === 'test') return false;
  let knowledge = root;
  for (const step of parsePointer(stringAt(operation, 'path') ?? '')) {
    // All of a value without a schema, such as the spec of an untyped custom resource, counts as known.
    if (knowledge.known.is === 'scalar') return false;
    const inner = knowledgeAt(knowledge, [step]);
    if (inner === undefined) return step !== 'managedFields';
    knowledge = inner;
  }
  return unknownPaths(value, knowledge).length > 0;
}
