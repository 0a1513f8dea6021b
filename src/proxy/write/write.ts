/** A create, update or patch: decode it, hand it to its algorithm, and report on it once the server has answered. */

import { LRUCache } from 'lru-cache';

import { messageOf, StatusError } from '../../api/status.ts';
import type { Recorder } from '../../report/recorder.ts';
import { decodeWrite, type RawBody, type WriteBody } from '../../skew/write-body.ts';
import type { Reply } from '../context.ts';
import type { PlannedRequest } from '../send.ts';
import { wholeReply } from '../view/reply.ts';
import { forward, unchecked, type WriteCaches, type WriteRequest, type WriteResult } from './attempt.ts';
import { DenialCache } from './denial-cache.ts';
import { ObjectCache } from './object-cache.ts';
import { observe } from './observe.ts';
import { patch } from './patch.ts';
import { create, update } from './update.ts';

export class Writer {
  readonly objects = new ObjectCache();
  readonly #caches: WriteCaches = {
    objects: this.objects,
    denials: new DenialCache(),
    unconditional: new LRUCache<string, true>({ max: 1024 }),
  };
  readonly #recorder: Recorder;
  readonly #observe: boolean;

  constructor(recorder: Recorder, isObserving: boolean) {
    this.#recorder = recorder;
    this.#observe = isObserving;
  }

  /** Nothing if the write is to be streamed after all. */
  async write(planned: PlannedRequest): Promise<Reply | undefined> {
    const { context, plan } = planned;
    let result: WriteResult;
    try {
      const raw = await this.#bodyOf(planned);
      if (raw === undefined) return undefined;
      result = await (this.#observe ? observe : repair)({ context, plan, raw, ...this.#caches });
    } catch (error) {
      if (!context.signal.aborted && !this.#observe) this.#recorder.refused(plan, StatusError.from(error));
      throw error;
    }
    const { outcome, findings, response } = result;
    this.objects.remember(planned, response);
    return wholeReply(plan, response, this.#recorder.wrote(plan, outcome, findings, response.status));
  }

  /** An observer refuses nothing, so it does without a body that cannot be held. */
  async #bodyOf({ context, plan }: PlannedRequest): Promise<RawBody | undefined> {
    try {
      return await context.readBody();
    } catch (error) {
      if (!this.#observe || StatusError.from(error).code === 400) throw error;
      return void this.#recorder.wrote(plan, 'observed', [{ is: 'unchecked', because: messageOf(error) }]);
    }
  }
}

async function repair(request: WriteRequest): Promise<WriteResult> {
  const { plan, raw } = request;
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
