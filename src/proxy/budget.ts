import { StatusError } from '../api/status.ts';

const MIB = 1024 * 1024;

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

  /** Returns a function that charges bytes to a request until it closes, and throws a 429 when there is no room. */
  account(onClose: (listener: () => void) => void): (bytes: number) => void {
    let charged = 0;
    let closed = false;
    onClose(() => {
      closed = true;
      this.#used -= charged;
    });
    return (bytes) => {
      const limit = charged + bytes <= SMALL_BYTES ? this.#limit : this.#limit * 0.75;
      if (closed || this.#used + bytes > limit) {
        throw new StatusError(429, `${this.#what} in flight would pass ${limit / MIB} MiB`, { retryAfter: 1 });
      }
      this.#used += bytes;
      charged += bytes;
    };
  }
}
