import { LRUCache } from 'lru-cache';

import { equal, type JsonObject, listAt, stringAt, valueAt, withValue } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { pathOf } from '../../api/request.ts';
import { pinned, preconditionOf } from '../../api/resource-version.ts';
import { StatusError } from '../../api/status.ts';
import { encodeObject, MEDIA_TYPES } from '../../codec/encoding.ts';
import { stringifyJson } from '../../codec/json.ts';
import { decodeProtobuf, encodeProtobuf, needsProtobuf } from '../../codec/protobuf/object.ts';
import { createMergePatch } from '../../merge/merge-patch.ts';
import { amendPatch, type Patch, pinPatch } from '../../merge/patch.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { WriteOutcome } from '../activity.ts';
import { type Answer, type Outgoing, readAnswer, sendCall, statusOf, succeeded } from '../answer.ts';
import { type Call, servedAddress } from '../call.ts';
import { type Intent, isSameObject, servedType } from './intent.ts';
import type { Refusals } from './refusals.ts';
import {
  type ObjectSubmission,
  PATCH_MEDIA_TYPES,
  type PatchSubmission,
  type Submission,
  uncarriable,
} from './submission.ts';

export interface Delivery {
  readonly sentAs: WriteOutcome;
  readonly answer: Answer;
}

/** With these, a patch was turned away before anything was stored, and a PUT may fare differently. */
const PATCH_REFUSALS = new Set([400, 403, 404, 405, 413, 415]);
/** Older servers ignore `dryRun` and store the write. */
const DRY_RUN_SINCE = 13;
const UID = ['metadata', 'uid'];

/** Takes an intended object to the server in the form that gets the answer which the client's own request would. */
export class Courier {
  readonly #upstream: Upstream;
  readonly #refusals: Refusals;
  /** Resources seen to accept a PUT with no resourceVersion. */
  readonly #unconditional = new LRUCache<string, true>({ max: 512 });

  constructor(upstream: Upstream, refusals: Refusals) {
    this.#upstream = upstream;
    this.#refusals = refusals;
  }

  async forward(call: Call, body: Buffer): Promise<Delivery> {
    return { sentAs: 'forwarded', answer: await this.#send(call, { body }) };
  }

  /** Sends a whole object with the client's own verb. */
  async whole(call: Call, submission: ObjectSubmission, object: JsonObject): Promise<Delivery> {
    if (object === submission.object) return this.forward(call, submission.body);
    const answer = await this.#send(call, outgoingObject(call, submission, object));
    return { sentAs: call.request.verb === 'create' ? 'create' : 'put', answer };
  }

  /** Every form carries the resourceVersion of `stored`, so a concurrent write is never overwritten unseen. */
  update(call: Call, submission: Submission, stored: JsonObject, intent: Intent): Promise<Delivery> {
    const resourceVersion = preconditionOf(stored);
    const intended = pinned(intent.intended, resourceVersion);
    return submission.is === 'object'
      ? this.#replace(call, submission, stored, intended)
      : this.patch(call, patchFor(call, submission, stored, intent), resourceVersion);
  }

  /**
   * Some resources refuse a PUT that has no resourceVersion, which the pin would hide. Only the server knows which, so
   * it is asked with a dry run. Returns its refusal, if it has one.
   */
  async refusalOfUnconditional(call: Call, submission: ObjectSubmission, intent: Intent): Promise<Answer | undefined> {
    const resource = pathOf({ ...servedAddress(call), namespace: undefined, name: '*' });
    if (call.serverRelease < DRY_RUN_SINCE || this.#unconditional.get(resource)) return undefined;
    const outgoing = outgoingObject(call, submission, pinned(intent.intended, undefined));
    const answer = await this.#send(call, { ...outgoing, dryRun: true });
    if (succeeded(answer)) this.#unconditional.set(resource, true);
    return invalidFields(call, answer).includes('metadata.resourceVersion') ? answer : undefined;
  }

  /** The merge patch is the normal delivery for an old client, and a PUT of the intended object the fallback. */
  async #replace(
    call: Call,
    submission: ObjectSubmission,
    stored: JsonObject,
    intended: JsonObject,
  ): Promise<Delivery> {
    const address = servedAddress(call);
    const protobufOnly = submission.encoding === 'protobuf' && needsProtobuf(intended);
    if (protobufOnly && submission.atRisk && !survivesProtobuf(stored, call.serverRelease)) throw uncarriable();
    const patchable =
      submission.atRisk &&
      !protobufOnly &&
      address.subresource !== 'finalize' &&
      isSameObject(stored, intended) &&
      !this.#refusals.isLikely(call, 'patch', address);
    const body = patchable ? createMergePatch(stored, intended, servedType(call)) : undefined;

    const patched = body && (await this.patch(call, { type: 'merge', body }, preconditionOf(stored)));
    if (patched && !isPatchRefusal(call, patched.answer)) return patched;

    // In a PUT a uid is a precondition, which only the client may set.
    const put = await this.whole(call, submission, withValue(intended, UID, valueAt(submission.object, ...UID)));
    // When both are forbidden, the verb was not the reason, or the caller's rights have changed.
    if (put.answer.status === 403) this.#refusals.forget(call, 'patch', address);
    else if (patched?.answer.status === 403 || patched?.answer.status === 405)
      this.#refusals.add(call, 'patch', address);
    return put;
  }

  async patch(call: Call, patch: Patch, resourceVersion: string | undefined): Promise<Delivery> {
    const { type, body } = resourceVersion === undefined ? patch : pinPatch(patch, resourceVersion);
    const outgoing = { method: 'PATCH', contentType: PATCH_MEDIA_TYPES[type], body: Buffer.from(stringifyJson(body)) };
    return { sentAs: 'patch', answer: await this.#send(call, outgoing) };
  }

  async #send(call: Call, outgoing: Outgoing): Promise<Answer> {
    return readAnswer(await sendCall(this.#upstream, call, outgoing));
  }
}

/** The fields that a 422 names. */
export function invalidFields(call: Call, answer: Answer): string[] {
  if (answer.status !== 422) return [];
  return listAt(statusOf(answer, call.serverRelease), 'details', 'causes').map(
    (cause) => stringAt(cause, 'field') ?? '',
  );
}

/** An object that does not decode is a 400 for a PUT, but a 422 on the field `patch` for a patch. */
function isPatchRefusal(call: Call, answer: Answer): boolean {
  return PATCH_REFUSALS.has(answer.status) || invalidFields(call, answer).includes('patch');
}

/** Whether the schema has a protobuf number for all that is stored. */
function survivesProtobuf(stored: JsonObject, release: Release): boolean {
  return equal(decodeProtobuf(encodeProtobuf(stored, release), release), stored);
}

/** JSON, which can carry stored fields that are newer than the schema, unless the client sent what it cannot. */
function outgoingObject(call: Call, submission: ObjectSubmission, object: JsonObject): Outgoing {
  const isOnlyItsOwn = !submission.atRisk && call.translation === undefined;
  const encoding = submission.encoding === 'protobuf' && (isOnlyItsOwn || needsProtobuf(object)) ? 'protobuf' : 'json';
  return { contentType: MEDIA_TYPES[encoding], body: encodeObject(object, encoding, call.serverRelease) };
}

/** The client's own patch with amendments where it can be sent, so that the server stays the judge of what it means. */
function patchFor(call: Call, { patch }: PatchSubmission, stored: JsonObject, { direct, intended }: Intent): Patch {
  if (direct !== undefined) return amendPatch(patch, direct, intended, servedType(call), stored);
  const body = createMergePatch(stored, intended, servedType(call));
  if (body === undefined)
    throw new StatusError(422, 'this patch stores a null, which cannot be carried to the served version');
  return { type: 'merge', body };
}
