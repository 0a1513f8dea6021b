/** Adapts a request of Node's HTTP server to a `RequestContext`, and a `Reply` to its response. */

import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';

import type { Logger } from 'pino';

import { StatusError } from '../api/status.ts';
import type { RawBody } from '../skew/write-body.ts';
import { refuse } from '../upstream/refusal.ts';
import type { Identity, Transport, UpstreamRequest, UpstreamResponse } from '../upstream/upstream.ts';
import type { Budget } from './budget.ts';
import { identityKey, type Reply, type RequestContext } from './context.ts';

/** kube-apiserver's own limit, so nothing that it would accept is refused. */
const MAX_BODY_BYTES = 3 * 1024 * 1024;

/** What all requests share. */
export interface Resources {
  readonly upstream: Transport;
  readonly bodies: Budget;
  readonly lists: Budget;
  readonly logger: Logger;
}

/** Most requests are only streamed, so everything else is made when it is first asked for. */
export class HttpContext implements RequestContext {
  readonly method: string;
  readonly target: string;
  readonly headers: IncomingHttpHeaders;
  readonly identity: Identity;
  readonly #incoming: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #resources: Resources;
  #callerKey: string | undefined;
  #signal: AbortSignal | undefined;
  #hold: ((bytes: number) => void) | undefined;

  constructor(incoming: IncomingMessage, response: ServerResponse, identity: Identity, resources: Resources) {
    this.method = incoming.method ?? 'GET';
    this.target = incoming.url ?? '/';
    this.headers = incoming.headers;
    this.identity = identity;
    this.#incoming = incoming;
    this.#response = response;
    this.#resources = resources;
  }

  get callerKey(): string {
    return (this.#callerKey ??= identityKey(this.identity));
  }

  get signal(): AbortSignal {
    if (this.#signal !== undefined) return this.#signal;
    const controller = new AbortController();
    // A whole answer that ran to its end leaves nothing to stop, and aborting is costly.
    this.onClose(() => (this.#response.writableFinished && !this.#response.chunkedEncoding) || controller.abort());
    return (this.#signal = controller.signal);
  }

  async readBody(limit = MAX_BODY_BYTES): Promise<RawBody> {
    const charge = this.#resources.bodies.account((listener) => this.onClose(listener));
    return { contentType: this.headers['content-type'], bytes: await gather(this.#incoming, limit, charge) };
  }

  hold(bytes: number): void {
    (this.#hold ??= this.#resources.lists.account((listener) => this.onClose(listener)))(bytes);
  }

  send(request: Omit<UpstreamRequest, 'identity' | 'signal'>): Promise<UpstreamResponse> {
    return this.#resources.upstream.send({ ...request, identity: this.identity, signal: this.signal });
  }

  end(): void {
    if (this.#response.headersSent) this.#response.end();
    else this.#response.destroy();
  }

  onClose(listener: () => void): void {
    if (this.#response.closed) listener();
    else this.#response.once('close', listener);
  }

  /** Streams the request and its answer untouched. */
  pass(): void {
    if (this.#response.closed) return;
    this.#resources.upstream.forward(this.#incoming, this.#response, this.identity, (error) => this.fail(error));
  }

  async reply({ status, headers, body }: Reply): Promise<void> {
    const response = this.#response;
    if (response.destroyed || response.headersSent) return;
    if (Buffer.isBuffer(body)) {
      response.writeHead(status, { ...headers, 'content-length': body.length }).end(body);
      return;
    }
    response.writeHead(status, headers).flushHeaders();
    for await (const chunk of body) {
      // A watch can be ended from outside, at shutdown or to make its client list again.
      if (response.writableEnded) return;
      if (!response.write(chunk)) await once(response, 'drain', { signal: this.signal });
    }
    response.end();
  }

  /** The one place where an error becomes a response. */
  fail(error: unknown): void {
    const { closed, writableEnded, headersSent } = this.#response;
    if (closed || writableEnded) return;
    const { logger } = this.#resources;
    const refusal = StatusError.from(error);
    const fields = { status: refusal.code, cause: refusal.message };
    if (refusal.code === 500 && !headersSent) {
      logger.error({ ...fields, stack: (error as Error | undefined)?.stack }, 'request failed');
    } else logger[headersSent ? 'warn' : 'debug'](fields, 'request failed');
    // The rest of the body is read and dropped, so that the caller gets the answer and not a reset.
    this.#incoming.resume();
    refuse(this.#response, refusal);
  }
}

/** A body that is too large, or finds no room, is put back. */
function gather(request: IncomingMessage, limit: number, charge: (bytes: number) => void): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const declared = Number(request.headers['content-length'] ?? 0);
    let size = 0;
    const take = (): void => {
      try {
        for (let chunk: Buffer | null; (chunk = request.read() as Buffer | null) !== null;) {
          chunks.push(chunk);
          if (Math.max(declared, (size += chunk.length)) > limit) {
            throw new StatusError(413, `the request body is over the limit of ${limit} bytes`);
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
