/** (review, the webhook's answer) → the answer for the API server, with every finding reported on the way. */

import type { JsonObject } from '../api/json.ts';
import { formatRelease, type Release } from '../api/release.ts';
import type { RequestInfo } from '../api/request.ts';
import { messageOf, StatusError } from '../api/status.ts';
import type { Client } from '../client/client.ts';
import { parseJson } from '../codec/json.ts';
import type { Finding } from '../merge/findings.ts';
import type { Recorder } from '../report/recorder.ts';
import type { Plan } from '../skew/plan.ts';
import { planReview, type Repair, repairPatch } from './repair.ts';
import { amended, denied, type Mutation, readMutation, readReview } from './review.ts';

/** Mutating webhooks came in 1.9, so a webhook of any release knows at least these fields. */
const FIRST_RELEASE: Release = 9;

const UNKNOWN_REQUEST: RequestInfo = { verb: 'create', group: '', version: '', resource: 'unknown', query: '' };

/** Takes the body of the webhook's answer, and returns it or the one to send in its place. May throw a StatusError. */
export type AnswerTransformer = (answer: Buffer) => Buffer;

interface Case {
  readonly plan: Plan;
  readonly repair: (mutation: Mutation) => Repair;
}

export class Reviewer {
  readonly #recorder: Recorder;
  readonly #observe: boolean;

  constructor(recorder: Recorder, observe: boolean) {
    this.#recorder = recorder;
    this.#observe = observe;
  }

  /** Reads a request's body. Nothing if its answer is to be passed on whatever it says. */
  prepare(webhook: Client, body: Buffer): AnswerTransformer | undefined {
    const found = this.#caseOf(webhook, body);
    if (found === undefined) return undefined;
    const { plan } = found;
    const isChecked = plan.knowledge !== undefined;
    this.#recorder.request(webhook, isChecked ? 'write' : 'pass', webhook.rule !== undefined && plan.old);
    if (!isChecked) return undefined;
    return (answer) => (this.#observe ? this.#observed(found, answer) : this.#repaired(found, answer));
  }

  #caseOf(webhook: Client, body: Buffer): Case | undefined {
    // An observer with no release to go by reports every field that the webhook may not know.
    const assumed = this.#observe && webhook.rule === undefined ? { ...webhook, release: FIRST_RELEASE } : webhook;
    const planned = (request: RequestInfo): Plan => ({ ...planReview(request, assumed), client: webhook });
    try {
      const review = readReview(body);
      if (review === undefined) return undefined;
      const plan = planned(review.request);
      return { plan, repair: (mutation) => repairOf(plan, review.object, mutation) };
    } catch (error) {
      return { plan: planned(UNKNOWN_REQUEST), repair: () => inDoubt(messageOf(error)) };
    }
  }

  #repaired({ plan, repair }: Case, answer: Buffer): Buffer {
    const mutation = readMutation(answer);
    if (mutation === undefined) return answer;
    const { patch, findings } = repair(mutation);
    const doubt = findings.find((finding) => finding.is === 'doubt');
    if (doubt !== undefined) {
      const refusal = new StatusError(422, denialText(plan.client, doubt.message));
      this.#recorder.refused(plan, refusal);
      return denied(mutation, refusal);
    }
    const warnings = this.#recorder
      .wrote(plan, patch === undefined ? 'forwarded' : 'patch', findings)
      .map((text) => aboutWebhook(plan.client, text));
    return patch === undefined && warnings.length === 0 ? answer : amended(mutation, patch, warnings);
  }

  #observed({ plan, repair }: Case, answer: Buffer): Buffer {
    let findings: readonly Finding[] | undefined;
    try {
      const mutation = readMutation(answer);
      findings = mutation && repair(mutation).findings;
    } catch (error) {
      ({ findings } = inDoubt(messageOf(error)));
    }
    if (findings !== undefined) this.#recorder.wrote(plan, 'observed', findings);
    return answer;
  }
}

/**
 * A patch that does not apply goes to the server as it is. The server then fails the request whatever the webhook's
 * `failurePolicy` says, which it would not do for an error of the proxy's.
 */
function repairOf(plan: Plan, object: JsonObject | undefined, { patch }: Mutation): Repair {
  if (object === undefined) return { patch: undefined, findings: [] };
  try {
    return repairPatch(plan, object, parseJson(patch));
  } catch (error) {
    const { code, message } = StatusError.from(error);
    if (code !== 400 && code !== 422) return inDoubt(message);
    return { patch: undefined, findings: [{ is: 'unchecked', because: `the webhook's patch is faulty: ${message}` }] };
  }
}

function inDoubt(message: string): Repair {
  return { patch: undefined, findings: [{ is: 'doubt', path: [], message }] };
}

/** A doubt's first sentence says what is at stake. The rest advises a client, and the user here is not the one at fault. */
function denialText(webhook: Client, doubt: string): string {
  const built = webhook.release === undefined ? 'older types' : `Kubernetes ${formatRelease(webhook.release)}`;
  const [stake = ''] = aboutWebhook(webhook, doubt).split('. ', 1);
  return (
    `cannot repair the patch of a webhook that was built with ${built}: ${stake}. ` +
    'Write the object so that the webhook has nothing to change there, exempt it from the webhook, or upgrade the webhook'
  );
}

/** The user who reads these texts would take "this client" for their own. The server does not name a warning's source. */
function aboutWebhook({ name }: Client, text: string): string {
  return text.replace('this client', () => `the mutating webhook at ${name}`).replaceAll('this client', 'the webhook');
}
