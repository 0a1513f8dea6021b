/** The bytes of a create, update or patch → a decoded body, if the plan has any business with it. */

import { type JsonObject, valueAt } from '../api/json.ts';
import type { Release } from '../api/release.ts';
import { StatusError } from '../api/status.ts';
import { decodeObject, type Encoding, encodingOf, hasUnnamedFields, mediaTypeOf } from '../codec/encoding.ts';
import { parseJson } from '../codec/json.ts';
import { appliesDefaults } from '../merge/client-defaults.ts';
import { canLose, predatesManagedFields } from '../merge/knowledge.ts';
import { type Patch, patchCanLose, patchSwapsStructs, type PatchType } from '../merge/patch.ts';
import { unknownPaths } from '../merge/project.ts';
import type { Plan } from './plan.ts';
import type { Origin } from './templates/restore.ts';
import { type Source, sourcesOf } from './templates/source.ts';

export const PATCH_MEDIA_TYPES: Readonly<Record<PatchType, string>> = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
};

/** Go writes a typed object with its kind first, and an untyped document with its keys sorted. */
const TYPED_JSON = /^\{"kind":"\w+","apiVersion":/;

/** A request body as it came. */
export interface RawBody {
  readonly contentType: string | undefined;
  readonly bytes: Buffer;
  /** Large YAML is converted beforehand, off the main thread. This is the result, or why there is none. */
  readonly asJson?: Buffer | StatusError;
}

export interface ObjectBody {
  readonly is: 'object';
  readonly object: JsonObject;
  readonly encoding: Encoding;
  /** Sent as it is, this write could erase a field that the client does not know. */
  readonly atRisk: boolean;
  /** It is the user's own document, as `kubectl replace` sends one, so what it leaves out is meant. */
  readonly untyped: boolean;
  /** Its writer may have filled in its own release's defaults, whatever that release is. */
  readonly defaulted?: boolean;
  /** What this new object may have been made from. The front end reads those in turn, and adds `origin`. */
  readonly sources?: readonly Source[];
  readonly origin?: Origin | undefined;
}

export interface PatchBody {
  readonly is: 'patch';
  readonly patch: Patch;
  readonly atRisk: boolean;
}

export type WriteBody = ObjectBody | PatchBody;

/** Nothing for a write that can go to the server as it is. Throws a 400 or a 415 for a body that cannot be read. */
export function decodeWrite(plan: Plan, raw: RawBody): WriteBody | undefined {
  const { request, knowledge, conversion } = plan;
  if (isApply(raw)) return undefined;
  const isWanted = conversion !== undefined || concernsShim(plan, raw);
  if (!isWanted && knowledge === undefined) return undefined;

  const body = request.verb === 'patch' ? decodePatch(plan, raw) : decodeWhole(plan, raw);
  const hasClientDefaults = request.verb === 'create' && knowledge !== undefined && appliesDefaults(knowledge);
  if (isWanted || body?.atRisk || hasClientDefaults) return body;
  // Such a patch is stored as it is, and read only for a warning. So it is not at risk, and a denied read does not stop it.
  return body?.is === 'patch' && knowledge !== undefined && patchSwapsStructs(body.patch, knowledge) ? body : undefined;
}

/** False if the plan will not look into this body. */
export function mayDecode(plan: Plan, raw: RawBody): boolean {
  if (plan.conversion !== undefined) return true;
  if (isApply(raw)) return plan.mutators.some((mutator) => mutator.editsApply && mutator.concerns(raw.bytes));
  return plan.knowledge !== undefined || concernsShim(plan, raw);
}

/** Throws as `decodeObject` does. */
export function objectIn({ bytes, asJson }: RawBody, encoding: Encoding, release: Release): JsonObject {
  if (asJson instanceof StatusError) throw asJson;
  return asJson === undefined ? decodeObject(bytes, encoding, release) : decodeObject(asJson, 'json', release);
}

export function isApply({ contentType }: RawBody): boolean {
  return mediaTypeOf(contentType).startsWith('application/apply-patch+');
}

export function uncarriable(): StatusError {
  return new StatusError(
    415,
    'this write holds protobuf fields that no known release has, or text that is not UTF-8, and no encoding can carry ' +
      "both that and the stored object. Correct the client's release in its clients rule, or have it send JSON",
  );
}

function concernsShim({ mutators }: Plan, { bytes }: RawBody): boolean {
  return mutators.some((mutator) => mutator.concerns(bytes));
}

function decodePatch({ kind, knowledge }: Plan, { contentType, bytes }: RawBody): PatchBody | undefined {
  const mediaType = mediaTypeOf(contentType);
  const type = (Object.keys(PATCH_MEDIA_TYPES) as PatchType[]).find((name) => PATCH_MEDIA_TYPES[name] === mediaType);
  if (type === undefined) throw unsupported(mediaType);
  // The server has no strategic merge for a custom resource, and says so itself.
  if (type === 'strategic' && kind === undefined) return undefined;
  const patch = { type, body: parseJson(bytes) };
  return { is: 'patch', patch, atRisk: knowledge !== undefined && patchCanLose(patch, knowledge) };
}

function decodeWhole(plan: Plan, raw: RawBody): ObjectBody | undefined {
  const encoding = encodingOf(raw.contentType);
  if (encoding === undefined) throw unsupported(mediaTypeOf(raw.contentType));
  const restorable = plan.request.verb === 'update' ? plan.knowledge : undefined;
  const losesFields = restorable !== undefined && canLose(restorable);
  const manglesManagers = predatesManagedFields(restorable?.release);
  // An aggregated API's protobuf has no schema here. That is a reason to refuse it only if it can lose something.
  if (encoding === 'protobuf' && plan.kind === undefined && !losesFields && !manglesManagers) return undefined;

  const object = objectIn(raw, encoding, plan.writerRelease);
  if (encoding === 'protobuf' && plan.conversion !== undefined && hasUnnamedFields(object)) throw uncarriable();
  const mayBeDocument = plan.client.untypedPut || (plan.conversion !== undefined && plan.client.release === undefined);
  const untyped = mayBeDocument && encoding !== 'protobuf' && !isTypedJson(plan, raw, object);
  const hasManagers = valueAt(object, 'metadata', 'managedFields') !== undefined;
  const sources = untyped ? [] : sourcesOf(plan, object);
  const atRisk = !untyped && (losesFields || (manglesManagers && hasManagers) || sources.length > 0);
  return { is: 'object', object, encoding, untyped, atRisk, sources };
}

/**
 * Tells `kubectl scale`, which decodes the object into its own types, from `kubectl replace`. A document can look
 * typed too: `replace --raw` sends one with no content type, and any other may hold fields that the types lack.
 */
function isTypedJson({ knowledge }: Plan, { contentType, bytes }: RawBody, object: JsonObject): boolean {
  if (contentType === undefined || !TYPED_JSON.test(bytes.toString('latin1', 0, 128))) return false;
  return knowledge === undefined || unknownPaths(object, knowledge).length === 0;
}

function unsupported(mediaType: string): StatusError {
  return new StatusError(
    415,
    `cannot check an old client's write in ${JSON.stringify(mediaType)}: send JSON or protobuf`,
  );
}
