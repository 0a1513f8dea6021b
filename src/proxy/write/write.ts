/** A create, update or patch: decode it, hand it to its algorithm, and report on it once the server has answered. */

import { LRUCache } from 'lru-cache';

import { messageOf, StatusError } from '../../api/status.ts';
import type { Recorder } from '../../report/recorder.ts';
import { withInference } from '../../skew/infer.ts';
import type { Plan } from '../../skew/plan.ts';
import { decodeWrite, isApply, mayDecode, type RawBody, type WriteBody } from '../../skew/write-body.ts';
import { succeeded } from '../../upstream/response.ts';
import type { Reply } from '../context.ts';
import { prepareBody } from '../request-body.ts';
import type { PlannedRequest } from '../send.ts';
import { wholeReply } from '../view/reply.ts';
import { apply } from './apply.ts';
import { forward, unchecked, type WriteCaches, type WriteRequest, type WriteResult } from './attempt.ts';
import { DenialCache } from './denial-cache.ts';
import { ObjectCache } from './object-cache.ts';
import { observe } from './observe.ts';
import { patch } from './patch.ts';
import { create, update } from './update.ts';

/** The client's own write may fare better than one that got these. After a 409 or a 429, it would only lose fields. */
const REFUSALS_OF_CONTENT = new Set([400, 403, 404, 413, 415, 422]);

export class Writer {
  readonly objects: ObjectCache;
  readonly #caches: WriteCaches;
  readonly #recorder: Recorder;
  readonly #observe: boolean;

  constructor(recorder: Recorder, isObserving: boolean, cacheBytes: number) {
    this.objects = new ObjectCache(cacheBytes);
    this.#caches = {
      objects: this.objects,
      denials: new DenialCache(),
      unconditional: new LRUCache<string, true>({ max: 1024 }),
    };
    this.#recorder = recorder;
    this.#observe = isObserving;
  }

  /** Nothing if the write is to be streamed after all. */
  async write({ context, plan: planned }: PlannedRequest): Promise<Reply | undefined> {
    let plan = planned;
    let result: WriteResult;
    try {
      const raw = await this.#bodyOf({ context, plan });
      if (raw === undefined) return undefined;
      plan = withInference(planned, raw.bytes);
      const request = { context, plan, raw, ...this.#caches };
      if (this.#observe) result = await observe(request);
      else if (plan.knowledge === planned.knowledge) result = await repair(request);
      else result = await repairOrForward(request, planned);
    } catch (error) {
      if (!context.signal.aborted && !this.#observe) this.#recorder.refused(plan, StatusError.from(error));
      throw error;
    }
    const { outcome, findings, response } = result;
    this.objects.remember({ context, plan }, response);
    return wholeReply({ context, plan }, response, this.#recorder.wrote(plan, outcome, findings, response.status));
  }

  /** Neither observing nor inference may cause a refusal, so they do without a body that cannot be held. */
  async #bodyOf({ context, plan }: PlannedRequest): Promise<RawBody | undefined> {
    try {
      return await context.readBody();
    } catch (error) {
      const mayStream = this.#observe || (plan.infers === true && plan.conversion === undefined);
      if (!mayStream || StatusError.from(error).code === 400) throw error;
      const findings = [{ is: 'unchecked', because: messageOf(error) }] as const;
      context.warn(this.#recorder.wrote(plan, this.#observe ? 'observed' : 'forwarded', findings));
      return undefined;
    }
  }
}

/**
 * Nobody asked for an inferred client's write to be repaired, so the repair must never be why it fails. If the repair is
 * refused, the write is carried out by the plan `without` inference. One that may have been stored is not sent again.
 */
async function repairOrForward(request: WriteRequest, without: Plan): Promise<WriteResult> {
  let because: string;
  try {
    const result = await repair(request);
    const { status } = result.response;
    if (result.outcome === 'refused') because = `the server answered ${status} to the read of the object`;
    else if (result.outcome === 'forwarded' || !REFUSALS_OF_CONTENT.has(status)) return result;
    else because = `the server answered ${status} to the write with the client's unknown fields restored`;
  } catch (error) {
    if (!(error instanceof StatusError) || error.code >= 500) throw error;
    because = error.message;
  }
  const result = await repair({ ...request, plan: without });
  return succeeded(result.response) ? unchecked(result, because) : result;
}

async function repair(arrived: WriteRequest): Promise<WriteResult> {
  // A body that is only forwarded takes no more memory than it has.
  const request = mayDecode(arrived.plan, arrived.raw)
    ? { ...arrived, raw: await prepareBody(arrived.context, arrived.raw) }
    : arrived;
  const { plan, raw } = request;
  if (isApply(raw)) return apply(request);
  let body: WriteBody | undefined;
  try {
    body = decodeWrite(plan, raw);
  } catch (error) {
    // A current client loses nothing, so the server is the judge of what the proxy cannot read.
    if (plan.old || plan.conversion !== undefined || !(error instanceof StatusError)) throw error;
    return unchecked(await forward(request), `the proxy cannot read it: ${error.message}`);
  }
  if (body === undefined) return forward(request);
  if (body.is === 'patch') return patch(request, body);
  return plan.request.verb === 'create' ? create(request, body) : update(request, body);
}
