/**
 * Charges the memory budget for requests that have begun to arrive: unfinished headers, uploads on their way, and
 * pipelined requests that wait for their turn.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';

import { StatusError } from '../api/status.ts';
import type { Account } from '../proxy/account.ts';
import { http } from '../upstream/node-http.ts';
import { takeTurn } from '../upstream/turns.ts';
import { MAX_PIPELINED } from './limits.ts';

/** Most requests arrive in one read of less than this, and are never charged. */
const FREE_BYTES = 4 * 1024;
/** No more of a body waits in its connection. A handler that holds more is charged for that itself. */
const BUFFERED_BODY_BYTES = 64 * 1024;
/** The parser copies unfinished headers whenever they grow, and TLS keeps the buffers that they came in. */
const HEADER_COST_PER_BYTE = 4;
/** Node's objects for a request and its response. */
const REQUEST_BYTES = 4 * 1024;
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
  readonly #open: (socket: Duplex) => Account;
  readonly #refuse: (socket: Duplex, refusal: StatusError) => void;
  readonly #arrivals = new Map<Duplex, Arrival>();
  #refusedThisTurn = 0;

  /** `refuse` must close the socket. */
  constructor(open: (socket: Duplex) => Account, refuse: (socket: Duplex, refusal: StatusError) => void) {
    this.#open = open;
    this.#refuse = refuse;
    http.setMaxIdleHTTPParsers(IDLE_PARSERS);
  }

  /** Call it each time that the HTTP server has taken the socket. */
  watch(socket: Duplex): void {
    const parser = parserOf(socket);
    if (!parser) return;
    const arrival = this.#arrivals.get(socket) ?? this.#newArrival(socket);
    const times = ++arrival.timesTaken;
    // An upgrade takes the socket from the parser within a read. If it is declined, the server has it back by then.
    const isParsed = (): boolean => Boolean(parserOf(socket)) && arrival.timesTaken === times;
    const count = (read: unknown): void =>
      typeof read === 'number' && isParsed() ? arrival.read(read) : arrival.release();
    if (times > 1) {
      // Node reads a socket natively only the first time. From now on the parser gets its input from `data` events.
      const onData = (chunk: Buffer): void => {
        if (!isParsed()) socket.off('data', onData);
        count(chunk.length);
      };
      return void socket.on('data', onData);
    }
    const slot = parser.constructor.kOnExecute;
    const afterRead = parser[slot];
    if (afterRead === undefined) return;
    parser[slot] = (read) => {
      afterRead(read);
      count(read);
    };
  }

  headersArrived(request: IncomingMessage): void {
    const arrival = this.#arrivals.get(request.socket);
    if (arrival !== undefined) [arrival.request, arrival.unusedSince] = [request, Infinity];
  }

  /** Node reads pipelined requests as fast as they come, however many of them wait. */
  pipelined(response: ServerResponse): void {
    this.#arrivals.get(response.req.socket)?.queue(response);
  }

  #newArrival(socket: Duplex): Arrival {
    const arrival = new Arrival(
      () => this.#open(socket),
      (refusal) => {
        this.#refuse(socket, refusal);
        if (++this.#refusedThisTurn === 1) setImmediate(() => (this.#refusedThisTurn = 0));
        if (this.#refusedThisTurn === REFUSALS_PER_TURN) this.#holdBack(refusal);
      },
    );
    this.#arrivals.set(socket, arrival);
    socket.on('close', () => {
      this.#arrivals.delete(socket);
      arrival.end();
    });
    return arrival;
  }

  /**
   * One turn of the event loop can read from every connection, and those that were cut give their memory back only at
   * its end. So in a flood, the connections that are between requests wait for the next turn. Those that are late with
   * their first request are cut unread, in turns, since even one read leaves a TLS buffer resident.
   */
  #holdBack(refusal: StatusError): void {
    const late = performance.now() - FIRST_REQUEST_MS;
    for (const [socket, { request, unusedSince }] of this.#arrivals) {
      if (request !== undefined || socket.destroyed || socket.isPaused() || !parserOf(socket)) continue;
      socket.pause();
      if (unusedSince < late) void takeTurn().then(() => this.#refuse(socket, refusal));
      else setTimeout(() => socket.resume());
    }
  }
}

/** The request that is now arriving on one connection, and those before it that wait for their turn. */
class Arrival {
  /** Set from the end of its headers to the end of its body. */
  request: IncomingMessage | undefined;
  /** When the connection was opened, until its first request. */
  unusedSince = performance.now();
  /** How often the HTTP server has taken the socket. */
  timesTaken = 0;
  readonly #open: () => Account;
  readonly #refuse: (refusal: StatusError) => void;
  #bytes = 0;
  #account: Account | undefined;
  #queued: Set<Account> | undefined;
  #hasEnded = false;

  constructor(open: () => Account, refuse: (refusal: StatusError) => void) {
    this.#open = open;
    this.#refuse = (refusal) => {
      if (this.#hasEnded) return;
      this.end();
      refuse(refusal);
    };
  }

  read(bytes: number): void {
    const { request } = this;
    let total = this.#bytes + bytes;
    if (request?.complete) {
      // The same read may have brought the start of the next request.
      const isMeasurable = total > FREE_BYTES && request.headers['transfer-encoding'] === undefined;
      total = isMeasurable ? Math.min(bytes, total - headSizeOf(request) - declaredLengthOf(request)) : 0;
      this.release();
    }
    this.#bytes = Math.max(0, total);
    if (total <= FREE_BYTES || this.#hasEnded) return;
    this.#charge(
      (this.#account ??= this.#open()),
      this.request ? Math.min(total, headSizeOf(this.request) + BUFFERED_BODY_BYTES) : total * HEADER_COST_PER_BYTE,
    );
  }

  queue(response: ServerResponse): void {
    if (this.#hasEnded) return;
    if (this.#queued?.size === MAX_PIPELINED) {
      return this.#refuse(new StatusError(429, `at most ${MAX_PIPELINED} requests may wait on one connection`));
    }
    const { req: request } = response;
    const account = this.#open();
    (this.#queued ??= new Set()).add(account);
    response.once('socket', () => {
      this.#queued?.delete(account);
      account.close();
    });
    const bodyBytes = request.headers['transfer-encoding'] === undefined ? declaredLengthOf(request) : Infinity;
    this.#charge(account, REQUEST_BYTES + 2 * headSizeOf(request) + Math.min(bodyBytes, BUFFERED_BODY_BYTES));
  }

  release(): void {
    this.#account?.close();
    [this.#account, this.request, this.#bytes] = [undefined, undefined, 0];
  }

  end(): void {
    this.#hasEnded = true;
    this.release();
    for (const account of this.#queued ?? []) account.close();
  }

  #charge(account: Account, bytes: number): void {
    account.interruptible(this.#refuse);
    try {
      account.growTo(bytes);
    } catch (error) {
      this.#refuse(StatusError.from(error));
    }
  }
}

function declaredLengthOf({ headers }: IncomingMessage): number {
  return Number(headers['content-length'] ?? 0);
}

/** A little more than it was on the wire. */
function headSizeOf({ url = '', rawHeaders }: IncomingMessage): number {
  return rawHeaders.reduce((size, text) => size + text.length + 2, url.length + 32);
}
