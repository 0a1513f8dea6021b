/** What bodies and answers cost while they are worked on, and reading them within the memory budget. */
import { StatusError } from '../api/status.ts';
import type { Job } from '../codec/yaml/worker.ts';
import { type BufferedResponse, bufferResponse } from '../upstream/response.ts';
import { takeTurn } from '../upstream/turns.ts';
import type { UpstreamResponse } from '../upstream/upstream.ts';
import { MIB } from './budget-size.ts';
import type { RequestContext } from './context.ts';
import { SMALL_BYTES } from './shares.ts';

/** Bytes of memory for each byte of a document: its text, its parsed form, and what is written from it. */
const COST_PER_BYTE = 6;
/** The limit on its values keeps a document from costing much more than this, beside its text. */
const MAX_PARSED_BYTES = 24 * MIB;

/** The server states no length. So an answer that passes the first size is taken to be of the second, which etcd allows. */
const SMALL_ANSWER_BYTES = 64 * 1024;
const LARGE_ANSWER_BYTES = 1.5 * MIB;

/** A thread's own memory, what it takes for each byte of YAML at worst, and the most that its limits allow. */
const THREAD = { base: 16 * MIB, perByte: 60, most: 72 * MIB };

function costOf(bytes: number): number {
  return Math.min(bytes * COST_PER_BYTE, 2 * bytes + MAX_PARSED_BYTES);
}

/** Await this between the costly steps of a request, such as parsing and restoring. A small request goes straight on. */
export function turnIfLarge({ memory }: RequestContext): Promise<void> | undefined {
  return memory.bytes > SMALL_BYTES ? takeTurn() : undefined;
}

/** Waits for room to work on a write's body, and on a stored object of the same size. Rejects with a 429. */
export function roomForWrite({ memory }: RequestContext, bodyBytes: number): Promise<void> | undefined {
  return memory.waitFor(2 * costOf(bodyBytes));
}

/**
 * Reads an answer whole, beside a request body of `bodyBytes`. When there is no room, the answer to a read is given up
 * with a 429. The answer to a write is only held up, since the write may have been stored.
 */
export async function holdAnswer(
  context: RequestContext,
  response: UpstreamResponse,
  to: 'read' | 'write',
  bodyBytes = 0,
): Promise<BufferedResponse> {
  const { memory } = context;
  const base = costOf(bodyBytes);
  let hasWaited = false;
  const whole = await bufferResponse(response, (size) => {
    const needed = base + costOf(size);
    if (needed <= memory.bytes) return undefined;
    if (size > SMALL_ANSWER_BYTES && !hasWaited) {
      hasWaited = true;
      const room = memory.waitFor(Math.max(needed, base + costOf(LARGE_ANSWER_BYTES)));
      return to === 'read' ? room : room?.catch(() => memory.overdraw(needed));
    }
    if (to === 'read') memory.growTo(needed);
    else memory.overdraw(needed);
    return undefined;
  });
  await turnIfLarge(context);
  return whole;
}

/** Converts a large document between YAML and JSON in a thread. Rejects with a 400, a 413 or a 429. */
export async function convertYaml(context: RequestContext, job: Job): Promise<Buffer> {
  const { memory } = context;
  const before = memory.bytes;
  await memory.waitFor(before + Math.min(THREAD.base + THREAD.perByte * job.source.length, THREAD.most));
  const given = new AbortController();
  context.onClose(() => given.abort());
  memory.interruptible((refusal) => given.abort(refusal), 'proxy');
  try {
    const { convertInThread } = await import('../codec/yaml/thread.ts');
    return Buffer.from(await convertInThread(job, given.signal));
  } catch (error) {
    throw given.signal.reason instanceof StatusError ? given.signal.reason : error;
  } finally {
    memory.interruptible(undefined);
    memory.shrinkTo(before);
  }
}
