/** Bounds the connections that the API server has no work on. Each takes memory, and would stay open for ever. */
import type { Duplex } from 'node:stream';

import { StatusError } from '../api/status.ts';
import type { Connections } from './connections.ts';

/** An idle TLS connection takes about 43 kB, and up to 270 kB once it has carried the largest headers. */
const BUDGET_PER_CONNECTION = 384 * 1024;
const MIN_CONNECTIONS = 256;
/** Counting takes a look at every connection, so it is done once for so many new ones. */
const SWEEP_EVERY = 16;
/** When thousands of watches have ended, their connections are not all closed in one turn of the event loop. */
const MAX_CLOSED_PER_SWEEP = 4 * SWEEP_EVERY;

export class IdleConnections {
  /** For strangers, and as many again for accepted callers, so that neither can push the other out. */
  readonly #limit: number;
  readonly #connections: Connections;
  readonly #close: (socket: Duplex, refusal: StatusError) => void;
  /** Each TCP connection, the oldest first, with the socket that HTTP is spoken on once there is one. */
  readonly #open = new Map<Duplex, Duplex | undefined>();
  #count = 0;

  constructor(connections: Connections, budgetBytes: number, close: (socket: Duplex, refusal: StatusError) => void) {
    this.#limit = Math.max(MIN_CONNECTIONS, Math.floor(budgetBytes / BUDGET_PER_CONNECTION));
    this.#connections = connections;
    this.#close = close;
  }

  /** Call it before any TLS handshake. */
  opened(tcp: Duplex): void {
    if (this.#open.has(tcp)) return;
    this.#open.set(tcp, undefined);
    tcp.once('close', () => this.#open.delete(tcp));
    if (++this.#count % SWEEP_EVERY === 0 && this.#open.size > this.#limit) this.#sweep();
  }

  /** Call it when the HTTP server has taken the socket. */
  ready(socket: Duplex): void {
    // Node has no public way from a TLS socket to the one below it.
    const tcp = (socket as Duplex & { _parent?: Duplex | null })['_parent'] ?? socket;
    if (this.#open.has(tcp)) this.#open.set(tcp, socket);
  }

  #sweep(): void {
    const [strangers, accepted]: [Duplex[], Duplex[]] = [[], []];
    for (const [tcp, socket] of this.#open) {
      if ((socket ?? tcp).destroyed || (socket !== undefined && !this.#connections.isIdle(socket))) continue;
      (socket !== undefined && this.#connections.callerOn(socket) !== undefined ? accepted : strangers).push(tcp);
    }
    const surplus = [strangers, accepted].flatMap((idle) => idle.slice(0, -this.#limit));
    if (surplus.length === 0) return;
    const message = `more than ${this.#limit} connections are idle: try again, or raise --memory-budget`;
    const refusal = new StatusError(429, message, { retryAfter: 1 });
    for (const tcp of surplus.slice(0, MAX_CLOSED_PER_SWEEP)) {
      const socket = this.#open.get(tcp);
      if (socket === undefined) tcp.destroy();
      else this.#close(socket, refusal);
    }
  }
}
