import { type JsonObject, valueAt } from '../../api/json.ts';
import { StatusError } from '../../api/status.ts';
import { decodeObject, type Encoding, encodingOf, hasUnnamedFields, mediaTypeOf } from '../../codec/encoding.ts';
import { parseJson } from '../../codec/json.ts';
import { canLose, predatesManagedFields } from '../../merge/knowledge.ts';
import { appliesDefaults } from '../../merge/client-defaults.ts';
import { type Patch, patchCanLose, type PatchType } from '../../merge/patch.ts';
import type { Call } from '../call.ts';

export const PATCH_MEDIA_TYPES: Readonly<Record<PatchType, string>> = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
};

interface Common {
  readonly body: Buffer;
  /** Sent as it is, this write could erase a field that the client does not know. */
  readonly atRisk: boolean;
}

export interface ObjectSubmission extends Common {
  readonly is: 'object';
  readonly object: JsonObject;
  readonly encoding: Encoding;
}

export interface PatchSubmission extends Common {
  readonly is: 'patch';
  readonly patch: Patch;
}

/** A client's write, decoded. */
export type Submission = ObjectSubmission | PatchSubmission;

export function isApply(call: Call): boolean {
  return mediaTypeOf(call.incoming.headers['content-type']).startsWith('application/apply-patch+');
}

/**
 * Decodes a write if restore, a rule or a translation has business with it. Returns nothing for one that can go as it
 * is. An old client's unreadable body is refused; a current client's is left for the server to judge.
 */
export function submissionOf(call: Call, body: Buffer): Submission | undefined {
  const concernsRule = call.writeHalves.some((half) => half.concerns(body));
  if (!call.old && !concernsRule) return undefined;
  try {
    const submission = call.request.verb === 'patch' ? decodePatch(call, body) : decodeWhole(call, body);
    return submission && (concernsRule || hasBusiness(call, submission)) ? submission : undefined;
  } catch (error) {
    if (call.old) throw error;
    call.warnings.add('the body could not be read, so no rule was applied to it');
    return undefined;
  }
}

function hasBusiness(call: Call, submission: Submission): boolean {
  if (submission.atRisk || call.translation !== undefined) return true;
  return call.request.verb === 'create' && call.knowledge !== undefined && appliesDefaults(call.knowledge);
}

function decodePatch(call: Call, body: Buffer): PatchSubmission | undefined {
  const mediaType = mediaTypeOf(call.incoming.headers['content-type']);
  const type = (Object.keys(PATCH_MEDIA_TYPES) as PatchType[]).find((name) => PATCH_MEDIA_TYPES[name] === mediaType);
  if (type === undefined) throw unsupported(mediaType);
  // The server has no strategic merge for a custom resource, and says so itself.
  if (type === 'strategic' && call.kind === undefined) return undefined;
  const patch = { type, body: parseJson(body) };
  const atRisk = call.knowledge !== undefined && patchCanLose(patch, call.knowledge);
  return { is: 'patch', body, atRisk, patch };
}

function decodeWhole(call: Call, body: Buffer): ObjectSubmission | undefined {
  const contentType = call.incoming.headers['content-type'];
  const encoding = encodingOf(contentType);
  if (encoding === undefined) throw unsupported(mediaTypeOf(contentType));
  const { request, client, knowledge } = call;
  const restorable = request.verb === 'update' && !client.untypedPut ? knowledge : undefined;
  const losesFields = restorable !== undefined && canLose(restorable);
  const manglesOwners = predatesManagedFields(restorable?.release);
  // An aggregated API's protobuf has no schema here. That is a reason to refuse it only if it can lose something.
  if (encoding === 'protobuf' && call.kind === undefined && !losesFields && !manglesOwners) return undefined;

  const object = decodeObject(body, encoding, call.old ? (client.release ?? call.serverRelease) : call.serverRelease);
  const atRisk = losesFields || (manglesOwners && valueAt(object, 'metadata', 'managedFields') !== undefined);
  if (encoding === 'protobuf' && call.translation !== undefined && hasUnnamedFields(object)) throw uncarriable();
  return { is: 'object', body, atRisk, object, encoding };
}

export function uncarriable(): StatusError {
  return new StatusError(
    415,
    'this write holds protobuf fields that no known release has, or text that is not UTF-8, and no encoding can carry ' +
      "both that and the stored object. Correct the client's release in its clients rule, or have it send JSON",
  );
}

function unsupported(mediaType: string): StatusError {
  return new StatusError(
    415,
    `cannot check an old client's write in ${JSON.stringify(mediaType)}: send JSON or protobuf`,
  );
}
