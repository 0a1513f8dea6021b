import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

import { StatusError } from '../api/status.ts';
import { checkObjectSize } from '../codec/watch-frames.ts';
import type { UpstreamResponse } from '../upstream/upstream.ts';

const MIB = 1024 * 1024;

/** kube-apiserver's own limit, so nothing that it would accept is refused. */
export const MAX_BODY_BYTES = 3 * MIB;

/** Heartbeats are far smaller than this. A quarter of a budget is kept for such, so large bodies cannot crowd them out. */
const SMALL_BYTES = 64 * 1024;

/** Bounds the bytes that all requests together hold in memory. */
export class Budget {
  readonly #what: string;
  readonly #limit: number;
  #used = 0;

  constructor(what: string, limitMiB: number) {
    this.#what = what;
    this.#limit = limitMiB * MIB;
  }

  /** Returns a function that charges bytes to `response` until it closes, and throws a 429 when there is no room. */
  account(response: ServerResponse): (bytes: number) => void {
    let charged = 0;
    response.once('close', () => (this.#used -= charged));
    return (bytes) => {
      const limit = charged + bytes <= SMALL_BYTES ? this.#limit : this.#limit * 0.75;
      if (response.closed || this.#used + bytes > limit) {
        throw new StatusError(429, `${this.#what} in flight would pass ${limit / MIB} MiB`, { retryAfter: 1 });
      }
      this.#used += bytes;
      charged += bytes;
    };
  }
}

/** After a refusal, the rest of the body is read and dropped, so that the caller gets the answer and not a reset. */
export function readRequestBody(request: IncomingMessage, charge: (bytes: number) => void): Promise<Buffer> {
  return gatherRequestBody(request, charge).catch((error: unknown) => {
    request.resume();
    throw error;
  });
}

/** A body that is too large, or finds no room, is put back, so the request can still be streamed. */
export function gatherRequestBody(request: IncomingMessage, charge: (bytes: number) => void): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const declared = Number(request.headers['content-length'] ?? 0);
    let size = 0;
    const take = (): void => {
      try {
        for (let chunk: Buffer | null; (chunk = request.read() as Buffer | null) !== null;) {
          chunks.push(chunk);
          if (Math.max(declared, (size += chunk.length)) > MAX_BODY_BYTES) {
            throw new StatusError(413, `the request body is over the limit of ${MAX_BODY_BYTES} bytes`);
          }
          charge(chunk.length);
        }
      } catch (error) {
        request.off('readable', take);
        for (const chunk of chunks.splice(0).toReversed()) request.unshift(chunk);
        // The stream takes a turn to notice that it has no reader, and cannot be resumed before.
        setImmediate(reject, error);
      }
    };
    const cut = (): void => reject(new StatusError(400, 'the request body ended early'));
    if (request.destroyed) return cut();
    request.on('readable', take).once('error', cut);
    request.once('end', () => resolve(Buffer.concat(chunks.splice(0))));
  });
}

export function isGzipped({ headers }: Pick<UpstreamResponse, 'headers'>): boolean {
  return headers['content-encoding'] === 'gzip';
}

/** The body without its content encoding. */
export function plainBody(answer: UpstreamResponse): Readable {
  if (!isGzipped(answer)) return answer.body;
  const plain = createGunzip();
  answer.body.on('error', (error) => plain.destroy(error));
  plain.once('close', () => answer.body.destroy());
  return answer.body.pipe(plain);
}

/** Reads an answer that holds one object. */
export function readWhole(body: Readable): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const cut = (cause: unknown): void =>
      reject(
        cause instanceof StatusError
          ? cause
          : new StatusError(502, "the API server's answer was cut short, so a write may or may not have been stored", {
              cause,
            }),
      );
    if (body.destroyed) return cut(body.errored);
    body.on('data', (chunk: Buffer) => {
      try {
        checkObjectSize((size += chunk.length));
        chunks.push(chunk);
      } catch (error) {
        body.destroy(error as Error);
      }
    });
    body.once('end', () => resolve(Buffer.concat(chunks))).on('error', cut);
    body.once('close', () => body.readableEnded || cut(undefined));
  });
}
