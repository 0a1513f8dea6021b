/** The one budget for all that the proxy holds in memory, and how callers share it. docs/limits.md has the rules. */
import { LRUCache } from 'lru-cache';

import { StatusError } from '../api/status.ts';
import type { Account, Awaited, Interrupt } from './account.ts';
import { defaultBudget, MIB } from './budget-size.ts';

/** A lease renewal or a status report needs less than this. Room is kept for such, in the budget and in each share. */
export const SMALL_BYTES = 512 * 1024;

const SHARES = { acceptedCaller: 1 / 3, strangers: 1 / 8, arrivals: 1 / 4, small: 1 / 16 };
const MAX_CACHE_BYTES = 8 * MIB;
const POLL_MS = 250;

export interface BudgetOptions {
  readonly bytes?: number | undefined;
  /** How long a request waits for room. */
  readonly waitMs?: number;
  /** How long an accepted request may stand still while others need its memory. */
  readonly graceMs?: number;
  readonly onRefusal?: (refusal: StatusError) => void;
  /** Has the garbage collector run, so that memory which was let go of is free before it is used again. */
  readonly collect?: () => void;
}

/** The requests that have one share: an accepted caller's, all the strangers', or all that are still arriving. */
interface Group {
  readonly share: number;
  readonly members: Set<Holding>;
  bytes: number;
}

interface Holding {
  /** None for an anonymous caller, who is never remembered as accepted: anyone can be that caller. */
  readonly key: string | undefined;
  group: Group;
  bytes: number;
  isAccepted: boolean;
  isClosed: boolean;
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
  held = 0;
  refusals = 0;
  readonly #options: BudgetOptions;
  readonly #forRequests: number;
  readonly #forLarge: number;
  readonly #strangers: Group;
  readonly #arrivals: Group;
  readonly #callers = new Map<string, Group>();
  readonly #acceptedKeys = new LRUCache<string, true>({ max: 4096, ttl: 60 * 60_000 });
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
    this.#forRequests = this.bytes - this.cacheBytes;
    this.#forLarge = this.#forRequests * (1 - 2 * SHARES.small);
    this.#strangers = this.#newGroup(SHARES.strangers);
    this.#arrivals = this.#newGroup(SHARES.arrivals);
  }

  /** `key` tells callers apart. `isVerified` says that the proxy has checked this one's credentials itself. */
  open(key: string | undefined, isVerified = false): Account {
    const isAccepted = key !== undefined && (isVerified || this.#acceptedKeys.has(key));
    return this.#account(key, isAccepted ? this.#groupOf(key) : this.#strangers, isAccepted);
  }

  /** For a request that has not all arrived, whose caller may not be known yet. */
  openArrival(): Account {
    return this.#account(undefined, this.#arrivals, false);
  }

  #account(key: string | undefined, group: Group, isAccepted: boolean): Account {
    const holding: Holding = { key, group, bytes: 0, isAccepted, isClosed: false };
    group.members.add(holding);
    return {
      get bytes() {
        return holding.bytes;
      },
      growTo: (bytes) => this.#growTo(holding, bytes),
      waitFor: (bytes) => this.#waitFor(holding, Math.min(bytes, this.#forLarge)),
      overdraw: (bytes) => {
        if (bytes <= holding.bytes || holding.isClosed) return;
        this.#makeRoom(holding, bytes);
        this.#resize(holding, bytes);
      },
      shrinkTo: (bytes) => this.#resize(holding, Math.min(bytes, holding.bytes)),
      interruptible: (interrupt, awaits) => this.#setInterrupt(holding, interrupt, awaits),
      accepted: () => this.#accept(holding),
      close: () => this.#close(holding),
    };
  }

  #growTo(holding: Holding, bytes: number): void {
    if (bytes <= holding.bytes) return;
    if (bytes > this.#forLarge) throw this.#refusal(this.#neverFits());
    if (holding.isClosed || !this.#makeRoom(holding, bytes)) throw this.#refusal(this.#noRoom());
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
    // Those that wait hold memory too, and must leave the room that is kept for small requests.
    const isInReserve = holding.bytes <= SMALL_BYTES && this.#excess(holding, holding.bytes, false).ofShare > 0;
    if (isInReserve && !this.#makeRoom(holding, bytes)) {
      return Promise.reject(this.#refusal(this.#noRoom()));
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
    setImmediate(() => this.#serve());
  }

  /** Admits one request in a turn of the event loop, so that the work of several does not add up to one long pause. */
  #serve(): void {
    this.#isServing = false;
    clearTimeout(this.#poll);
    const now = performance.now();
    const queue = [...this.#waiters].sort(([a], [b]) => Number(b.isAccepted) - Number(a.isAccepted));
    for (const [holding, { bytes, deadline, settle }] of queue) {
      if (!this.#waiters.has(holding)) continue;
      if (this.#makeRoom(holding, bytes)) {
        this.#resize(holding, bytes);
        settle();
        return this.#serveSoon();
      }
      if (now >= deadline) settle(this.#refusal(this.#noRoom()));
    }
    this.#breakDeadlock(queue.filter(([holding]) => holding.bytes > 0 && this.#waiters.has(holding)));
    if (this.#waiters.size > 0) this.#poll = setTimeout(() => this.#serve(), POLL_MS);
  }

  /**
   * If those that wait hold nearly all that is held, they are waiting for one another. One may then pass its share, or,
   * if the budget itself is full, the last one gives way.
   */
  #breakDeadlock(holders: readonly [Holding, Waiter][]): void {
    const running = holders.reduce((rest, [{ bytes }]) => rest - bytes, this.held);
    if (holders.length < 2 || running > SMALL_BYTES) return;
    const [holding, waiter] =
      holders
        .toSorted(([a], [b]) => b.bytes - a.bytes)
        .find(([each, { bytes }]) => each.isAccepted && this.#excess(each, bytes).ofBudget <= 0) ?? [];
    if (holding === undefined || waiter === undefined) return holders.at(-1)?.[1].settle(this.#refusal(this.#noRoom()));
    this.#resize(holding, waiter.bytes);
    waiter.settle();
  }

  /** By how much `holding` at this size would pass its group's share, and the budget. */
  #excess(holding: Holding, bytes: number, isSmall = bytes <= SMALL_BYTES): { ofShare: number; ofBudget: number } {
    const { group } = holding;
    const growth = bytes - holding.bytes;
    let ofShare = group.bytes + growth - group.share - (isSmall ? SHARES.small * this.#forRequests : 0);
    if (ofShare > 0) {
      // A group's largest request does not count against its share, so that one large list can use most of the budget.
      let largest = bytes;
      for (const member of group.members) largest = Math.max(largest, member.bytes);
      ofShare -= largest;
    }
    return { ofShare, ofBudget: this.held + growth - (isSmall ? this.#forRequests : this.#forLarge) };
  }

  /** Whether `holding` fits at this size. If it would without some requests that stand still, those are given up. */
  #makeRoom(holding: Holding, bytes: number): boolean {
    let { ofShare, ofBudget } = this.#excess(holding, bytes);
    if (ofShare <= 0 && ofBudget <= 0) return true;
    const stalledBefore = performance.now() - (this.#options.graceMs ?? 5000);
    const victims: [Holding, Interrupt][] = [];
    for (const [other, { since, interrupt, awaits }] of this.#interruptible) {
      const isInGroup = other.group === holding.group;
      if (other === holding || other.bytes === 0 || (ofBudget <= 0 && !isInGroup)) continue;
      const hasGrace = other.isAccepted || (other.key !== undefined && other.key === holding.key);
      const givesWay =
        awaits === 'caller' ? !hasGrace || since <= stalledBefore : holding.isAccepted && !other.isAccepted;
      if (!givesWay) continue;
      victims.push([other, interrupt]);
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

  #resize(holding: Holding, bytes: number): void {
    const growth = bytes - holding.bytes;
    if (growth < 0 && holding.bytes > SMALL_BYTES) this.#garbage -= growth;
    holding.bytes = bytes;
    holding.group.bytes += growth;
    this.held += growth;
    if (growth < 0) this.#serveSoon();
    else if (this.held + this.#garbage > this.#forRequests && this.#garbage > this.#forRequests / 4) {
      this.#garbage = 0;
      this.#options.collect?.();
    }
  }

  #setInterrupt(holding: Holding, interrupt: Interrupt | undefined, awaits: Awaited = 'caller'): void {
    this.#interruptible.delete(holding);
    if (interrupt && !holding.isClosed)
      this.#interruptible.set(holding, { since: performance.now(), awaits, interrupt });
  }

  /** The caller's other requests stop being a stranger's too. */
  #accept(holding: Holding): void {
    const { key } = holding;
    holding.isAccepted = true;
    if (key === undefined) return;
    this.#acceptedKeys.set(key, true);
    if (holding.group !== this.#strangers) return;
    for (const member of this.#strangers.members) {
      if (member.key !== key) continue;
      this.#leaveGroup(member);
      member.isAccepted = true;
      member.group = this.#groupOf(key);
      member.group.members.add(member);
      member.group.bytes += member.bytes;
    }
    this.#serveSoon();
  }

  #close(holding: Holding): void {
    if (holding.isClosed) return;
    holding.isClosed = true;
    this.#waiters.get(holding)?.settle(this.#noRoom());
    this.#interruptible.delete(holding);
    this.#resize(holding, 0);
    this.#leaveGroup(holding);
  }

  #leaveGroup(holding: Holding): void {
    const { group, key } = holding;
    group.members.delete(holding);
    group.bytes -= holding.bytes;
    if (group.members.size === 0 && key !== undefined && this.#callers.get(key) === group) this.#callers.delete(key);
  }

  #groupOf(key: string): Group {
    let group = this.#callers.get(key);
    if (group === undefined) this.#callers.set(key, (group = this.#newGroup(SHARES.acceptedCaller)));
    return group;
  }

  #newGroup(share: number): Group {
    return { share: share * this.#forRequests, members: new Set(), bytes: 0 };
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
      `this request needs more than the ${Math.floor(this.#forLarge / MIB)} MiB that one may hold: raise the ` +
        "container's memory limit or --memory-budget, or have the client list in pages or in JSON",
    );
  }
}
