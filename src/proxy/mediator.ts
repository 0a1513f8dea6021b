import { messageOf } from '../api/status.ts';
import type { Upstream } from '../upstream/upstream.ts';
import { readAnswer, sendCall } from './answer.ts';
import { Budget, gatherRequestBody, readRequestBody } from './body.ts';
import type { Call } from './call.ts';
import type { Journal } from './journal.ts';
import { replyStream, replyWhole } from './view/reply.ts';
import { ObjectMemory } from './write/memory.ts';
import { translatedApply, translatedDelete } from './write/retired.ts';
import { isApply } from './write/submission.ts';
import { Writer } from './write/writer.ts';

const WRITES = new Set(['create', 'update', 'patch']);

export function isWrite({ request }: Pick<Call, 'request'>): boolean {
  return WRITES.has(request.verb);
}

/** Carries the requests that cannot simply be streamed. */
export class Mediator {
  readonly #upstream: Upstream;
  readonly #journal: Journal;
  readonly #memory = new ObjectMemory();
  readonly #writer: Writer;
  readonly #bodies = new Budget('request bodies', 32);
  readonly #lists = new Budget('protobuf lists', 512);

  constructor(upstream: Upstream, journal: Journal) {
    this.#upstream = upstream;
    this.#journal = journal;
    this.#writer = new Writer(upstream, this.#memory, journal);
  }

  async carry(call: Call): Promise<void> {
    const { request, translation } = call;
    if (request.verb === 'list' || request.verb === 'watch') {
      return replyStream(call, await sendCall(this.#upstream, call), this.#lists);
    }
    if (request.verb === 'delete' || request.verb === 'deletecollection') {
      const body = await this.#bodyOf(call);
      const response = await sendCall(
        this.#upstream,
        call,
        translation ? translatedDelete(call, translation, body) : { body },
      );
      return request.verb === 'delete'
        ? replyWhole(call, await readAnswer(response))
        : replyStream(call, response, this.#lists);
    }

    const body = request.verb === 'get' ? undefined : await this.#bodyOf(call);
    const outgoing = body && (translation && isApply(call) ? translatedApply(call, translation, body) : { body });
    const answer =
      body === undefined || isApply(call)
        ? await readAnswer(await sendCall(this.#upstream, call, outgoing))
        : await this.#writer.write(call, body);
    this.#memory.remember(call, answer);
    return replyWhole(call, answer);
  }

  /** Reports on a write, then sends it and its answer exactly as they are. One that cannot be held goes to `stream`. */
  async observe(call: Call, stream: () => void): Promise<void> {
    let body: Buffer;
    try {
      body = await gatherRequestBody(call.incoming, this.#bodies.account(call.response));
    } catch (error) {
      if (call.incoming.destroyed) throw error;
      this.#journal.warnOnce(call, `this write was not observed, and would have been refused: ${messageOf(error)}`);
      return stream();
    }
    if (!isApply(call)) await this.#writer.observe(call, body);
    const untouched = { ...call, translation: undefined, views: [], warnings: new Set<string>() };
    return replyWhole(untouched, await readAnswer(await sendCall(this.#upstream, untouched, { body })));
  }

  #bodyOf({ incoming, response }: Call): Promise<Buffer> {
    return readRequestBody(incoming, this.#bodies.account(response));
  }
}
