/**
 * The one budget for all that the proxy holds in memory: who waits for room, who gives way, and who is refused.
 * docs/limits.md has the rules.
 */
import { StatusError } from '../api/status.ts';
import { takeTurn } from '../upstream/turns.ts';
import type { Account, Awaited, Interrupt } from './account.ts';
import { defaultBudget, MIB } from './budget-size.ts';
import { type Holding, Shares, SMALL_BYTES } from './shares.ts';

const MAX_CACHE_BYTES = 8 * MIB;
const POLL_MS = 250;

export interface BudgetOptions {
  readonly bytes?: number | undefined;
  /** How long a request waits for room. */
  readonly waitMs?: number;
  /** While others need the memory, an accepted request may stand still for this long, and pass its share for twice that. */
  readonly graceMs?: number;
  readonly onRefusal?: (refusal: StatusError) => void;
  /** Has the garbage collector run, so that memory which was let go of is free before it is used again. */
  readonly collect?: () => void;
}

interface Pause {
  readonly since: number;
  readonly awaits: Awaited;
  readonly interrupt: Interrupt;
}

interface Waiter {
  readonly bytes: number;
  readonly deadline: number;
  readonly settle: (refusal?: StatusError) => void;
}

export class Budget {
  readonly bytes: number;
  /** The part that is set aside for caches. Requests share the rest. */
  readonly cacheBytes: number;
  refusals = 0;
  readonly #options: BudgetOptions;
  readonly #shares: Shares;
  /** The one that has stood still for longest comes first. */
  readonly #interruptible = new Map<Holding, Pause>();
  readonly #waiters = new Map<Holding, Waiter>();
  #poll: NodeJS.Timeout | undefined;
  #isServing = false;
  #garbage = 0;

  constructor(options: BudgetOptions = {}) {
    this.#options = options;
    this.bytes = options.bytes ?? defaultBudget();
    this.cacheBytes = Math.min(MAX_CACHE_BYTES, Math.floor(this.bytes / 12));
    this.#shares = new Shares(this.bytes - this.cacheBytes);
  }

  get held(): number {
    return this.#shares.held;
  }

  /** `key` tells callers apart. `isVerified` says that the proxy has checked this one's credentials itself. */
  open(key: string | undefined, isVerified = false): Account {
    return this.#account(this.#shares.join(key, isVerified));
  }

  /**
   * For a request that has not all arrived. `key` is that of an accepted caller whose connection it is on. Such arrivals
   * have a share of their own, so that a caller's lists cannot cost it its uploads.
   */
  openArrival(key?: string): Account {
    return key === undefined ? this.#account(this.#shares.joinArrivals()) : this.open(`arriving from ${key}`, true);
  }

  isAccepted(key: string): boolean {
    return this.#shares.isAccepted(key);
  }

  /** The API server has let a request of this caller's past authentication and authorization. */
  accept(key: string): void {
    this.#shares.accept(key);
    this.#serveSoon();
  }

  #account(holding: Holding): Account {
    return {
      get bytes() {
        return holding.bytes;
      },
      growTo: (bytes) => this.#growTo(holding, bytes),
      waitFor: (bytes) => this.#waitFor(holding, Math.min(bytes, this.#shares.forLarge)),
      overdraw: (bytes) => {
        if (bytes <= holding.bytes || holding.isClosed) return;
        this.#makeRoom(holding, bytes);
        this.#resize(holding, bytes);
      },
      shrinkTo: (bytes) => this.#resize(holding, Math.min(bytes, holding.bytes)),
      interruptible: (interrupt, awaits) => this.#setInterrupt(holding, interrupt, awaits),
      accepted: () => {
        holding.isAccepted = true;
        if (holding.key !== undefined) this.accept(holding.key);
      },
      close: () => this.#close(holding),
    };
  }

  #growTo(holding: Holding, bytes: number): void {
    if (bytes <= holding.bytes) return;
    if (holding.isClosed) throw this.#noRoom();
    if (bytes > this.#shares.forLarge) throw this.#refusal(this.#neverFits());
    if (!this.#makeRoom(holding, bytes)) throw this.#refusal(this.#noRoom());
    this.#resize(holding, bytes);
  }

  #waitFor(holding: Holding, bytes: number): Promise<void> | undefined {
    if (bytes <= holding.bytes) return undefined;
    if (holding.isClosed) return Promise.reject(this.#noRoom());
    // A large request joins the queue even if there is room, so that it has a turn of the event loop to itself.
    if (bytes <= SMALL_BYTES && this.#makeRoom(holding, bytes)) {
      this.#resize(holding, bytes);
      return undefined;
    }
    // Those that wait hold memory too, and must leave the reserve to requests that can go on.
    if (holding.isSmall && holding.bytes > 0) {
      if (!this.#makeRoom(holding, holding.bytes, false)) return Promise.reject(this.#refusal(this.#noRoom()));
      this.#shares.resize(holding, holding.bytes, false);
    }
    return new Promise((resolve, reject) => {
      const settle = (refusal?: StatusError): void => {
        this.#waiters.delete(holding);
        this.#setInterrupt(holding, undefined);
        if (refusal === undefined) resolve();
        else reject(refusal);
      };
      this.#waiters.set(holding, { bytes, deadline: performance.now() + (this.#options.waitMs ?? 10_000), settle });
      this.#setInterrupt(holding, settle, 'proxy');
      this.#serveSoon();
    });
  }

  #serveSoon(): void {
    if (this.#isServing || this.#waiters.size === 0) return;
    this.#isServing = true;
    void takeTurn().then(() => this.#serve());
  }

  /** Admits one request, whose next step then has this turn. */
  #serve(): void {
    this.#isServing = false;
    clearTimeout(this.#poll);
    const now = performance.now();
    const queue = [...this.#waiters].sort(([a], [b]) => byPriority(a, b));
    // Otherwise a stream of strangers, each of which fits, could keep a large list from ever fitting.
    let admitsStrangers = true;
    for (const [holding, { bytes, deadline, settle }] of queue) {
      if ((holding.isAccepted || admitsStrangers) && this.#makeRoom(holding, bytes)) {
        this.#resize(holding, bytes);
        holding.group.servedAt = now;
        settle();
        return this.#serveSoon();
      }
      if (now >= deadline) settle(this.#refusal(this.#noRoom()));
      else if (holding.isAccepted && this.#shares.excess(holding, bytes).ofShare <= 0) admitsStrangers = false;
    }
    this.#breakDeadlock(queue.filter(([holding]) => holding.bytes > 0 && this.#waiters.has(holding)));
    if (this.#waiters.size > 0) this.#poll = setTimeout(() => this.#serveSoon(), POLL_MS);
  }

  /** If none of those that wait with memory would fit even once all other requests had ended, the last one gives way. */
  #breakDeadlock(holders: readonly [Holding, Waiter][]): void {
    const holdings = holders.map(([holding]) => holding);
    const canGoOn = ([holding, { bytes }]: [Holding, Waiter], index: number): boolean =>
      this.#shares.fitsBeside(holding, bytes, holdings.toSpliced(index, 1));
    if (!holders.some(canGoOn)) holders.at(-1)?.[1].settle(this.#refusal(this.#noRoom()));
  }

  /** Whether `holding` fits at this size. If it would without some requests that stand still, those are given up. */
  #makeRoom(holding: Holding, bytes: number, isSmall?: boolean): boolean {
    let { ofShare, ofBudget } = this.#shares.excess(holding, bytes, isSmall);
    if (ofShare <= 0 && ofBudget <= 0) return true;
    const now = performance.now();
    const victims: [Holding, Interrupt][] = [];
    for (const [other, pause] of this.#interruptible) {
      const isInGroup = other.group === holding.group;
      if (other === holding || other.bytes === 0 || (ofBudget <= 0 && !isInGroup)) continue;
      if (!this.#givesWay(other, pause, holding, bytes, now)) continue;
      victims.push([other, pause.interrupt]);
      ofBudget -= other.bytes;
      if (isInGroup) ofShare -= other.bytes;
      if (ofShare <= 0 && ofBudget <= 0) break;
    }
    if (ofShare > 0 || ofBudget > 0) return false;
    for (const [victim, interrupt] of victims) {
      this.#interruptible.delete(victim);
      this.#resize(victim, 0);
      interrupt(this.#refusal(this.#noRoom()));
    }
    return true;
  }

  /** Whether a request that stands still is given up, so that `to` can have `bytes`. */
  #givesWay(paused: Holding, { since, awaits }: Pause, to: Holding, bytes: number, now: number): boolean {
    if (awaits === 'proxy') return to.isAccepted && !paused.isAccepted;
    const { graceMs = 5000 } = this.#options;
    const hasGrace = paused.isAccepted || (paused.key !== undefined && paused.key === to.key);
    if (!hasGrace || now - since >= graceMs) return true;
    // A caller that reads a little every few seconds never stands still, and could keep what others are owed for ever.
    const isOwed = to.isAccepted && to.group.bytes - to.bytes + bytes <= to.group.share;
    return isOwed && now - paused.group.overSince >= 2 * graceMs;
  }

  #resize(holding: Holding, bytes: number): void {
    // Making room can end the very request that asked for it, if another on its connection gave way.
    if (holding.isClosed) return;
    const growth = bytes - holding.bytes;
    if (growth < 0 && holding.bytes > SMALL_BYTES) this.#garbage -= growth;
    this.#shares.resize(holding, bytes);
    const forRequests = this.bytes - this.cacheBytes;
    if (growth < 0) this.#serveSoon();
    else if (this.held + this.#garbage > forRequests && this.#garbage > forRequests / 4) {
      this.#garbage = 0;
      this.#options.collect?.();
    }
  }

  #setInterrupt(holding: Holding, interrupt: Interrupt | undefined, awaits: Awaited = 'caller'): void {
    this.#interruptible.delete(holding);
    if (interrupt && !holding.isClosed)
      this.#interruptible.set(holding, { since: performance.now(), awaits, interrupt });
  }

  #close(holding: Holding): void {
    if (holding.isClosed) return;
    this.#waiters.get(holding)?.settle(this.#noRoom());
    this.#interruptible.delete(holding);
    this.#resize(holding, 0);
    holding.isClosed = true;
    this.#shares.leave(holding);
  }

  #refusal(refusal: StatusError): StatusError {
    this.refusals++;
    this.#options.onRefusal?.(refusal);
    return refusal;
  }

  #noRoom(): StatusError {
    const message = `this caller's share of the memory budget of ${Math.round(this.bytes / MIB)} MiB is in use`;
    return new StatusError(429, `${message}: try again, or raise --memory-budget`, { retryAfter: 1 });
  }

  #neverFits(): StatusError {
    return new StatusError(
      413,
      `this request needs more than the ${Math.floor(this.#shares.forLarge / MIB)} MiB that one may hold: raise the ` +
        "container's memory limit or --memory-budget, or have the client list in pages or in JSON",
    );
  }
}

/** Accepted callers go first, and take turns. Of one caller's requests, the one that holds most is nearest to its end. */
function byPriority(a: Holding, b: Holding): number {
  return Number(b.isAccepted) - Number(a.isAccepted) || a.group.servedAt - b.group.servedAt || b.bytes - a.bytes;
}
