import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';

import { Exchange, type Receiver } from './exchange.ts';
import { upstreamHeaders } from './headers.ts';
import type { Servers } from './servers.ts';
import type { Identity } from './upstream.ts';

/**
 * A body up to this size, which is one read from a socket, is gathered before it is sent. It then leaves in one piece with
 * its headers, and can be sent again after a 401.
 */
const GATHER_BYTES = 64 * 1024;

/** Writes an answer to the caller as it arrives. Nearly every request takes this path, so it allocates little. */
class Relay implements Receiver {
  exchange: Exchange | undefined;
  readonly #response: ServerResponse;
  readonly #fail: (error: Error) => void;
  #paused = false;

  constructor(response: ServerResponse, fail: (error: Error) => void) {
    this.#response = response;
    this.#fail = fail;
  }

  start(status: number, headers: IncomingHttpHeaders, slow: boolean): void {
    this.#response.writeHead(status, headers);
    if (slow) this.#response.flushHeaders();
  }

  data(chunk: Buffer): boolean {
    // At shutdown, the listener ends watches itself.
    if (this.#response.writableEnded || this.#response.write(chunk)) return true;
    if (!this.#paused) {
      this.#paused = true;
      this.#response.once('drain', () => {
        this.#paused = false;
        this.exchange?.resume();
      });
    }
    return false;
  }

  end(): void {
    this.#response.end();
  }

  fail(error: Error): void {
    if (this.#response.writableEnded) return;
    if (this.#response.headersSent) this.#response.destroy();
    else this.#fail(error);
  }
}

/** See `Upstream.forward`. */
export function forward(
  servers: Servers,
  request: IncomingMessage,
  response: ServerResponse,
  identity: Identity,
  fail: (error: Error) => void,
): void {
  const headers = upstreamHeaders(request.headers, identity.headers);
  const length = request.headers['content-length'];

  function send(body: Buffer | Readable | undefined): void {
    if (response.destroyed) return;
    const relay = new Relay(response, fail);
    const { method = 'GET', url: target = '/' } = request;
    const exchange = new Exchange(servers, { method, target, headers, body, credentials: identity.credentials }, relay);
    relay.exchange = exchange;
    response.on('close', () => exchange.cancel());
    exchange.start();
  }

  if (request.headers['transfer-encoding'] !== undefined) return send(request);
  if (length === undefined || length === '0') return send(undefined);
  if (Number(length) > GATHER_BYTES) {
    headers['content-length'] = length;
    return send(request);
  }
  const chunks: Buffer[] = [];
  request.on('data', (chunk: Buffer) => chunks.push(chunk));
  request.on('end', () => send(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
}
