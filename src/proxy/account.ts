import type { StatusError } from '../api/status.ts';

/** Called with a 429 when a request's memory is taken from it. It must let go of what it holds. */
export type Interrupt = (refusal: StatusError) => void;

/** What a request stands still for: its caller, to send or to read, or the proxy, for its turn or for a thread. */
export type Awaited = 'caller' | 'proxy';

/** One request's part of the memory budget. Each size is its total, and only `shrinkTo` lowers that. */
export interface Account {
  readonly bytes: number;
  /** Throws a 429 if there is no room now, and a 413 if there never will be. */
  growTo(bytes: number): void;
  /**
   * Waits for room, and rejects with a 429 if none comes. Returns nothing if no wait is needed. The size may be an
   * estimate, so one that could never fit is lowered to the most that does.
   */
  waitFor(bytes: number): Promise<void> | undefined;
  /** For what cannot be refused, such as the answer to a write that the server has stored. */
  overdraw(bytes: number): void;
  shrinkTo(bytes: number): void;
  /**
   * Says that the request can be given up from now on, by default while it awaits its caller. Call it again at each
   * sign of progress, and with nothing once that is over.
   */
  interruptible(interrupt: Interrupt | undefined, awaits?: Awaited): void;
  /** The API server has let this request past authentication and authorization. */
  accepted(): void;
  close(): void;
}
