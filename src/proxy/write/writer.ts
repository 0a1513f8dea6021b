import { setTimeout as sleep } from 'node:timers/promises';

import { equal, type Json, type JsonObject, valueAt } from '../../api/json.ts';
import { pinned, preconditionOf, RESOURCE_VERSION } from '../../api/resource-version.ts';
import { StatusError } from '../../api/status.ts';
import type { Patch } from '../../merge/patch.ts';
import { formatPath, type Path, withoutPaths } from '../../merge/path.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Answer } from '../answer.ts';
import type { Call } from '../call.ts';
import type { Journal } from '../journal.ts';
import { Courier, type Delivery, invalidFields } from './courier.ts';
import { type Intent, intentOf } from './intent.ts';
import type { ObjectMemory } from './memory.ts';
import { missingRight, readCurrent, type Reading, unreadable } from './read.ts';
import { Refusals } from './refusals.ts';
import { type Submission, submissionOf } from './submission.ts';

/** For a write that named no resourceVersion, and so does not expect the conflict that the pin can cause. */
const MAX_ATTEMPTS = 16;
const MAX_BACKOFF_MS = 250;
/** No object is at this version. A PUT that has it can create an object, but not overwrite one. */
const NO_OBJECT = '1';

interface Result extends Delivery {
  readonly kept?: readonly Path[];
}

/** A create, update or patch: read the object, work out what the client meant, and deliver that. */
export class Writer {
  readonly #upstream: Upstream;
  readonly #memory: ObjectMemory;
  readonly #journal: Journal;
  readonly #refusals = new Refusals();
  readonly #courier: Courier;

  constructor(upstream: Upstream, memory: ObjectMemory, journal: Journal) {
    this.#upstream = upstream;
    this.#memory = memory;
    this.#journal = journal;
    this.#courier = new Courier(upstream, this.#refusals);
  }

  async write(call: Call, body: Buffer): Promise<Answer> {
    try {
      const submission = submissionOf(call, body);
      const result: Result = await (submission ? this.#rewrite(call, submission) : this.#courier.forward(call, body));
      this.#journal.wrote(call, result.sentAs, result.kept ?? [], result.answer.status);
      return result.answer;
    } catch (error) {
      if (!call.signal.aborted) this.#journal.refused(call, StatusError.from(error), false);
      throw error;
    }
  }

  /** Reports what a write is about to lose. It only reads, and never throws. */
  async observe(call: Call, body: Buffer): Promise<void> {
    try {
      const submission = submissionOf(call, body);
      if (submission === undefined) return;
      const reading = call.request.verb === 'create' ? undefined : await this.#read(call, submission);
      if (reading?.is === 'forbidden' && mustRead(call, submission)) throw unreadable(call);
      const stored = reading?.is === 'found' ? reading.object : undefined;
      if (reading !== undefined && (stored === undefined || isStale(submission, stored))) return;
      const { intended, direct, kept } = intentOf(call, submission, stored);
      this.#journal.wrote(call, 'observed', kept);
      if (kept.length === 0 && !equal(intended, direct)) {
        this.#journal.warnOnce(call, 'this write would have been changed, though it loses no field');
      }
    } catch (error) {
      // A current client's patch that does not apply is forwarded, for the server to judge.
      if (call.old && !call.signal.aborted) this.#journal.refused(call, StatusError.from(error), true);
    }
  }

  async #rewrite(call: Call, submission: Submission): Promise<Result> {
    if (submission.is === 'object' && (call.request.verb === 'create' || !hasPlainPrecondition(submission.object))) {
      return this.#courier.whole(call, submission, intentOf(call, submission, undefined).intended);
    }
    if (submission.is === 'patch' && !canBePinned(submission.patch))
      return this.#courier.forward(call, submission.body);
    let conflict: { result: Result; at: string | undefined } | undefined;
    for (let attempt = 1; ; attempt++) {
      const reading = await this.#read(call, submission);
      const at = reading.is === 'found' ? preconditionOf(reading.object) : undefined;
      // The object has not changed, so the pin was not what conflicted.
      if (conflict !== undefined && reading.is !== 'failed' && conflict.at === at) return conflict.result;

      call.warnings.clear();
      const result = await this.#attempt(call, submission, reading);
      const expectsConflicts = requiredVersion(submission) !== undefined || result.sentAs === 'forwarded';
      if (!mayHaveRaced(submission, result.answer) || expectsConflicts || attempt === MAX_ATTEMPTS) return result;
      conflict = { result, at };
      await sleep(Math.random() * Math.min(4 * 2 ** attempt, MAX_BACKOFF_MS), undefined, { signal: call.signal });
    }
  }

  async #read(call: Call, submission: Submission): Promise<Reading> {
    const version = submission.is === 'object' ? preconditionOf(submission.object) : undefined;
    const object = version === undefined ? undefined : this.#memory.recall(call, version);
    if (object !== undefined) return { is: 'found', object };
    return readCurrent(this.#upstream, this.#refusals, call, mustRead(call, submission) ? 'required' : 'wanted');
  }

  async #attempt(call: Call, submission: Submission, reading: Reading): Promise<Result> {
    switch (reading.is) {
      case 'failed':
        return { sentAs: 'refused', answer: reading.answer };
      case 'absent':
        return this.#sendBlind(call, submission, requiredVersion(submission) ?? NO_OBJECT);
      case 'forbidden':
        return this.#sendUnread(call, submission);
      case 'found':
        // The server has the last word on a stale write, and its word is a 409.
        if (isStale(submission, reading.object)) return this.#sendBlind(call, submission, requiredVersion(submission));
        return this.#update(call, submission, reading.object);
    }
  }

  async #update(call: Call, submission: Submission, stored: JsonObject): Promise<Result> {
    let intent: Intent;
    try {
      intent = intentOf(call, submission, stored);
    } catch (error) {
      if (call.old || submission.is === 'object' || !(error instanceof StatusError)) throw error;
      return this.#courier.forward(call, submission.body); // A current client's patch that does not apply.
    }
    this.#journal.surprises(call, intent.surprises);

    if (
      submission.is === 'patch' &&
      (preconditionOf(intent.intended) ?? preconditionOf(stored)) !== preconditionOf(stored)
    ) {
      return this.#sendBlind(call, submission, preconditionOf(intent.intended));
    }
    if (submission.is === 'object' && requiredVersion(submission) === undefined) {
      const answer = await this.#courier.refusalOfUnconditional(call, submission, intent);
      if (answer !== undefined) return { sentAs: 'put', answer };
    }

    const delivery = await this.#courier.update(call, submission, stored, intent);
    const wedged = call.request.subresource === 'status' ? blamedPaths(call, delivery.answer, intent.kept) : [];
    if (wedged.length === 0) return { ...delivery, kept: intent.kept };

    this.#journal.dropped(call, wedged);
    const lighter = { ...intent, intended: withoutPaths(intent.intended, wedged) };
    const kept = intent.kept.filter((path) => !wedged.includes(path));
    return { ...(await this.#courier.update(call, submission, stored, lighter)), kept };
  }

  /** Sends a write that was not restored. Its resourceVersion keeps it from overwriting anything. */
  #sendBlind(call: Call, submission: Submission, resourceVersion: string | undefined): Promise<Delivery> {
    if (submission.is === 'patch') return this.#courier.patch(call, submission.patch, resourceVersion);
    const { intended } = intentOf(call, submission, undefined);
    return this.#courier.whole(call, submission, pinned(intended, resourceVersion));
  }

  #sendUnread(call: Call, submission: Submission): Promise<Delivery> {
    if (mustRead(call, submission)) throw unreadable(call);
    const warning = `this write was forwarded unchecked, because the caller lacks ${missingRight(call)}`;
    call.warnings.add(warning);
    this.#journal.warnOnce(call, warning);
    const { translation } = call;
    return translation === undefined || submission.is === 'patch'
      ? this.#courier.forward(call, submission.body)
      : this.#courier.whole(call, submission, translation.toServer(submission.object, undefined));
  }
}

/** A current client is never refused for want of a read. A patch for a retired shape cannot be converted without one. */
function mustRead(call: Call, submission: Submission): boolean {
  if (submission.is === 'patch' && call.translation?.reshapes) return true;
  return submission.atRisk && call.client.unreadable === 'refuse';
}

function requiredVersion(submission: Submission): string | undefined {
  if (submission.is === 'object') return preconditionOf(submission.object);
  return Array.isArray(submission.patch.body) ? undefined : preconditionOf(submission.patch.body);
}

/** The server applies a JSON patch before it looks at the pin, so an amendment to an item that has moved gives a 422. */
function mayHaveRaced(submission: Submission, { status }: Answer): boolean {
  return status === 409 || (status === 422 && submission.is === 'patch' && submission.patch.type === 'json');
}

function isStale(submission: Submission, stored: JsonObject): boolean {
  const required = requiredVersion(submission);
  return required !== undefined && required !== preconditionOf(stored);
}

/** The server refuses a resourceVersion that is not text. Pinning would replace it and hide the mistake. */
function hasPlainPrecondition(object: Json): boolean {
  return typeof (valueAt(object, ...RESOURCE_VERSION) ?? '') === 'string';
}

/** The server refuses the other patches, which a pin would turn into valid ones. */
function canBePinned({ type, body }: Patch): boolean {
  return type === 'json' ? Array.isArray(body) : hasPlainPrecondition(body);
}

/** The kept paths that a 422 names, if it names no other. */
function blamedPaths(call: Call, answer: Answer, kept: readonly Path[]): Path[] {
  const blamed = invalidFields(call, answer).map((field) =>
    kept.find((path) => `${field}.`.replace(/\[/g, '.[').startsWith(`${formatPath(path)}.`.replace(/\[/g, '.['))),
  );
  return blamed.includes(undefined) ? [] : [...new Set(blamed as Path[])];
}
