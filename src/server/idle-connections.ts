/** Bounds the connections that the API server has no work on. Each takes memory, and would stay open for ever. */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';

import { StatusError } from '../api/status.ts';
import { MIB } from '../proxy/budget-size.ts';
import type { Connections } from './connections.ts';

/**
 * An idle TLS connection takes about 43 kB, and up to 270 kB once it has carried the largest headers. So each counts by
 * what it has received, which leaves room for a burst of new ones that wait for their handshakes.
 */
const COST = { least: 64 * 1024, perByte: 2, most: 384 * 1024 };
const MIN_ALLOWANCE = 96 * MIB;
/** Counting takes a look at every connection, so it is done once for so many new ones. */
const SWEEP_EVERY = 16;
/** When thousands of watches have ended, their connections are not all closed in one turn of the event loop. */
const MAX_CLOSED_PER_SWEEP = 8 * SWEEP_EVERY;

/** `socket` is none during the TLS handshake. */
type Close = (tcp: Socket, socket: Duplex | undefined, refusal: StatusError) => void;

export class IdleConnections {
  /** In bytes: for strangers, and as much again for accepted callers, so that neither can push the other out. */
  readonly #allowance: number;
  readonly #connections: Connections;
  readonly #close: Close;
  /** Each TCP connection, the oldest first, with the socket that HTTP is spoken on once there is one. */
  readonly #open = new Map<Socket, Duplex | undefined>();
  #count = 0;

  constructor(connections: Connections, budgetBytes: number, close: Close) {
    this.#allowance = Math.max(MIN_ALLOWANCE, budgetBytes);
    this.#connections = connections;
    this.#close = close;
  }

  /** Call it before any TLS handshake. */
  opened(tcp: Socket): void {
    if (this.#open.has(tcp)) return;
    this.#open.set(tcp, undefined);
    tcp.once('close', () => this.#open.delete(tcp));
    if (++this.#count % SWEEP_EVERY === 0 && this.#open.size * COST.most > this.#allowance) this.#sweep();
  }

  /** Call it when the HTTP server has taken the socket. */
  ready(socket: Socket): void {
    // Node has no public way from a TLS socket to the one below it.
    const tcp = (socket as Socket & { _parent?: Socket | null })['_parent'] ?? socket;
    if (this.#open.has(tcp)) this.#open.set(tcp, socket);
  }

  #sweep(): void {
    const [strangers, accepted]: [Socket[], Socket[]] = [[], []];
    for (const [tcp, socket] of this.#open) {
      if ((socket ?? tcp).destroyed || (socket !== undefined && !this.#connections.isIdle(socket))) continue;
      (socket !== undefined && this.#connections.callerOn(socket) !== undefined ? accepted : strangers).push(tcp);
    }
    const surplus = [strangers, accepted].flatMap((idle) => this.#surplusOf(idle));
    if (surplus.length === 0) return;
    const message = 'too many connections are idle: try again, or raise --memory-budget';
    const refusal = new StatusError(429, message, { retryAfter: 1 });
    for (const tcp of surplus.slice(0, MAX_CLOSED_PER_SWEEP)) this.#close(tcp, this.#open.get(tcp), refusal);
  }

  /** The oldest, without which the others fit the allowance. */
  #surplusOf(idle: readonly Socket[]): Socket[] {
    let total = 0;
    const last = idle.findLastIndex(({ bytesRead }) => {
      total += Math.min(COST.least + COST.perByte * bytesRead, COST.most);
      return total > this.#allowance;
    });
    return idle.slice(0, last + 1);
  }
}
