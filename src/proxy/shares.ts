/** Who holds how much of the memory budget, and whether more would fit. budget.ts decides what to do if it would not. */
import { LRUCache } from 'lru-cache';

/** A lease renewal or a status report needs less than this. A reserve is kept for such requests. */
export const SMALL_BYTES = 512 * 1024;

const SHARES = { acceptedCaller: 1 / 3, strangers: 1 / 8, arrivals: 1 / 4, reserve: 1 / 8 };
/** The part of the reserve that one group may use. */
const RESERVE_PER_GROUP = 1 / 5;

/** The requests that have one share: an accepted caller's, all the strangers', or strangers' that are still arriving. */
export interface Group {
  readonly share: number;
  readonly members: Set<Holding>;
  bytes: number;
  /** The part of `bytes` that small requests hold. */
  smallBytes: number;
  /** Since when it has held more than its share. Infinity while it does not. */
  overSince: number;
  /** When one of its requests last left the queue with the memory that it waited for. */
  servedAt: number;
}

export interface Holding {
  /** None for an anonymous caller, who is never remembered as accepted: anyone can be that caller. */
  readonly key: string | undefined;
  group: Group;
  bytes: number;
  /** It may use the reserve. */
  isSmall: boolean;
  isAccepted: boolean;
  isClosed: boolean;
}

/** In bytes. A request fits if neither is above zero. */
export interface Excess {
  readonly ofShare: number;
  readonly ofBudget: number;
}

export class Shares {
  /** All but the reserve, and so the most that one request can hold. */
  readonly forLarge: number;
  held = 0;
  readonly #bytes: number;
  readonly #reserve: number;
  readonly #reservePerGroup: number;
  readonly #strangers: Group;
  readonly #arrivals: Group;
  readonly #callers = new Map<string, Group>();
  readonly #acceptedKeys = new LRUCache<string, true>({ max: 4096, ttl: 60 * 60_000 });
  /** The sum of what each group would take from the reserve. */
  #reserved = 0;

  constructor(bytes: number) {
    this.#bytes = bytes;
    this.#reserve = Math.floor(bytes * SHARES.reserve);
    this.#reservePerGroup = Math.max(SMALL_BYTES, Math.floor(this.#reserve * RESERVE_PER_GROUP));
    this.forLarge = bytes - this.#reserve;
    this.#strangers = this.#newGroup(SHARES.strangers);
    this.#arrivals = this.#newGroup(SHARES.arrivals);
  }

  isAccepted(key: string): boolean {
    return this.#acceptedKeys.has(key);
  }

  join(key: string | undefined, isVerified: boolean): Holding {
    const isAccepted = key !== undefined && (isVerified || this.isAccepted(key));
    return newHolding(key, isAccepted ? this.#groupOf(key) : this.#strangers, isAccepted);
  }

  joinArrivals(): Holding {
    return newHolding(undefined, this.#arrivals, false);
  }

  leave(holding: Holding): void {
    const { group, key } = holding;
    this.resize(holding, 0);
    group.members.delete(holding);
    if (group.members.size === 0 && key !== undefined && this.#callers.get(key) === group) this.#callers.delete(key);
  }

  /** Remembers the caller, and moves its requests out of the strangers' share. */
  accept(key: string): void {
    const wasAccepted = this.isAccepted(key);
    this.#acceptedKeys.set(key, true);
    for (const member of wasAccepted ? [] : this.#strangers.members) {
      if (member.key !== key) continue;
      this.#count(member, -1);
      this.#strangers.members.delete(member);
      member.isAccepted = true;
      member.group = this.#groupOf(key);
      member.group.members.add(member);
      this.#count(member, 1);
    }
  }

  resize(holding: Holding, bytes: number, isSmall = bytes <= SMALL_BYTES): void {
    this.#count(holding, -1);
    holding.bytes = bytes;
    holding.isSmall = isSmall;
    this.#count(holding, 1);
    const { group } = holding;
    group.overSince = group.bytes > group.share ? Math.min(group.overSince, performance.now()) : Infinity;
  }

  /** By how much `holding` at this size would pass its group's share, and the budget. */
  excess(holding: Holding, bytes: number, isSmall = bytes <= SMALL_BYTES): Excess {
    const { group } = holding;
    const smallBytes = group.smallBytes - (holding.isSmall ? holding.bytes : 0) + (isSmall ? bytes : 0);
    const inReserve = this.#inReserve(smallBytes);
    const reserved = this.#reserved - this.#inReserve(group.smallBytes) + inReserve;
    // Nothing that larger requests hold can take the reserve away, not even what they hold beyond the budget.
    if (isSmall && inReserve === smallBytes && reserved <= this.#reserve) return { ofShare: 0, ofBudget: 0 };

    const growth = bytes - holding.bytes;
    let ofShare = group.bytes + growth - inReserve - group.share;
    // A group's largest request does not count against its share, so that one large list can use most of the budget.
    if (ofShare > 0) ofShare -= largestOf(group.members, bytes);
    return { ofShare, ofBudget: this.held + growth - Math.min(reserved, this.#reserve) - this.forLarge };
  }

  /** Whether `holding` would fit at this size once every request had ended, except for itself and `others`. */
  fitsBeside(holding: Holding, bytes: number, others: readonly Holding[]): boolean {
    const inGroup = others.filter(({ group }) => group === holding.group);
    const ofGroup = bytes + sumOf(inGroup) - largestOf(inGroup, bytes);
    return ofGroup <= holding.group.share && bytes + sumOf(others) <= this.forLarge;
  }

  #count({ group, bytes, isSmall }: Holding, sign: 1 | -1): void {
    this.held += sign * bytes;
    group.bytes += sign * bytes;
    if (!isSmall) return;
    this.#reserved -= this.#inReserve(group.smallBytes);
    group.smallBytes += sign * bytes;
    this.#reserved += this.#inReserve(group.smallBytes);
  }

  #inReserve(smallBytes: number): number {
    return Math.min(smallBytes, this.#reservePerGroup);
  }

  #groupOf(key: string): Group {
    let group = this.#callers.get(key);
    if (group === undefined) this.#callers.set(key, (group = this.#newGroup(SHARES.acceptedCaller)));
    return group;
  }

  #newGroup(part: number): Group {
    return { share: part * this.#bytes, members: new Set(), bytes: 0, smallBytes: 0, overSince: Infinity, servedAt: 0 };
  }
}

function newHolding(key: string | undefined, group: Group, isAccepted: boolean): Holding {
  const holding = { key, group, bytes: 0, isSmall: true, isAccepted, isClosed: false };
  group.members.add(holding);
  return holding;
}

function sumOf(holdings: readonly Holding[]): number {
  return holdings.reduce((sum, { bytes }) => sum + bytes, 0);
}

function largestOf(holdings: Iterable<Holding>, atLeast: number): number {
  let largest = atLeast;
  for (const { bytes } of holdings) largest = Math.max(largest, bytes);
  return largest;
}
