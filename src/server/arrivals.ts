/** Charges the memory budget for requests that have begun to arrive: unfinished headers, and uploads on their way. */
import { type IncomingMessage, setMaxIdleHTTPParsers } from 'node:http';
import type { Duplex } from 'node:stream';

import { StatusError } from '../api/status.ts';
import type { Account } from '../proxy/account.ts';
import type { Budget } from '../proxy/budget.ts';

/** Most requests arrive in one read of less than this, and are never charged. */
const FREE_BYTES = 4 * 1024;
/** No more of a body waits in its connection. A handler that holds more is charged for that itself. */
const BUFFERED_BODY_BYTES = 64 * 1024;
/** The parser copies unfinished headers whenever they grow, and TLS keeps the buffers that they came in. */
const HEADER_COST_PER_BYTE = 4;
/** So many in one turn of the event loop are a flood. */
const REFUSALS_PER_TURN = 16;
/** A client sends its first request well within this time of connecting. */
const FIRST_REQUEST_MS = 1000;
/** Node keeps 1,000 parsers for later connections, each with the unfinished headers that it last had. */
const IDLE_PARSERS = 16;

/**
 * Node's HTTP parser reads from the socket in native code, and a `data` listener would put every request on a slower
 * path. It does call this slot after each read, with the number of bytes or an error.
 */
interface Parser {
  readonly constructor: { readonly kOnExecute: number };
  [slot: number]: ((read: unknown) => void) | undefined;
}

/** None once the connection has been upgraded. */
function parserOf(socket: Duplex): Parser | null | undefined {
  return (socket as Duplex & { parser?: Parser | null }).parser;
}

export class Arrivals {
  readonly #budget: Budget;
  readonly #refuse: (socket: Duplex, refusal: StatusError) => void;
  readonly #arrivals = new Map<Duplex, Arrival>();
  #refusedThisTurn = 0;

  constructor(budget: Budget, refuse: (socket: Duplex, refusal: StatusError) => void) {
    this.#budget = budget;
    this.#refuse = refuse;
    setMaxIdleHTTPParsers(IDLE_PARSERS);
  }

  /** Call it each time that the HTTP server has taken the socket. */
  watch(socket: Duplex): void {
    const parser = parserOf(socket);
    const slot = parser?.constructor.kOnExecute;
    const afterRead = slot === undefined ? undefined : parser?.[slot];
    if (!parser || slot === undefined || afterRead === undefined) return;
    const arrival = this.#arrivals.get(socket) ?? this.#newArrival(socket);
    parser[slot] = (read) => {
      // An upgrade takes the socket from the parser within this call.
      afterRead(read);
      if (typeof read === 'number' && parserOf(socket) === parser) arrival.read(read);
      else arrival.release();
    };
  }

  headersArrived(request: IncomingMessage): void {
    const arrival = this.#arrivals.get(request.socket);
    if (arrival !== undefined) [arrival.request, arrival.unusedSince] = [request, Infinity];
  }

  #newArrival(socket: Duplex): Arrival {
    const arrival = new Arrival(this.#budget, (refusal) => {
      this.#refuse(socket, refusal);
      if (++this.#refusedThisTurn === 1) setImmediate(() => (this.#refusedThisTurn = 0));
      if (this.#refusedThisTurn === REFUSALS_PER_TURN) this.#holdBack(refusal);
    });
    this.#arrivals.set(socket, arrival);
    socket.on('close', () => {
      this.#arrivals.delete(socket);
      arrival.release();
    });
    return arrival;
  }

  /**
   * One turn of the event loop can read from every connection, and those that were cut give their memory back only at
   * its end. So in a flood, the connections that are between requests wait for the next turn. Those that are late with
   * their first request are cut unread, since even one read leaves a TLS buffer resident.
   */
  #holdBack(refusal: StatusError): void {
    const late = performance.now() - FIRST_REQUEST_MS;
    const paused: Duplex[] = [];
    for (const [socket, { request, unusedSince }] of this.#arrivals) {
      if (request !== undefined || socket.destroyed || !parserOf(socket)) continue;
      if (unusedSince < late) this.#refuse(socket, refusal);
      else if (!socket.isPaused()) paused.push(socket.pause());
    }
    setTimeout(() => paused.forEach((socket) => socket.resume()));
  }
}

/** The request that is now arriving on one connection. */
class Arrival {
  /** Set from the end of its headers to the end of its body. */
  request: IncomingMessage | undefined;
  /** When the connection was opened, until its first request. */
  unusedSince = performance.now();
  readonly #budget: Budget;
  readonly #refuse: (refusal: StatusError) => void;
  #bytes = 0;
  #account: Account | undefined;
  #isRefused = false;

  constructor(budget: Budget, refuse: (refusal: StatusError) => void) {
    this.#budget = budget;
    this.#refuse = (refusal) => {
      this.#isRefused = true;
      this.release();
      refuse(refusal);
    };
  }

  read(bytes: number): void {
    const { request } = this;
    let total = this.#bytes + bytes;
    if (request?.complete) {
      // The same read may have brought the start of the next request.
      const isMeasurable = total > FREE_BYTES && request.headers['transfer-encoding'] === undefined;
      total = isMeasurable ? total - headSizeOf(request) - Number(request.headers['content-length'] ?? 0) : 0;
      this.release();
    }
    this.#bytes = Math.max(0, total);
    if (total <= FREE_BYTES || this.#isRefused) return;
    const account = (this.#account ??= this.#budget.openArrival());
    account.interruptible(this.#refuse);
    try {
      account.growTo(
        this.request ? Math.min(total, headSizeOf(this.request) + BUFFERED_BODY_BYTES) : total * HEADER_COST_PER_BYTE,
      );
    } catch (error) {
      this.#refuse(StatusError.from(error));
    }
  }

  release(): void {
    this.#account?.close();
    [this.#account, this.request, this.#bytes] = [undefined, undefined, 0];
  }
}

/** A little more than it was on the wire. */
function headSizeOf({ url = '', rawHeaders }: IncomingMessage): number {
  return rawHeaders.reduce((size, text) => size + text.length + 2, url.length + 32);
}
