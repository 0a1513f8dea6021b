import { createHash } from 'node:crypto';

/** Marsaglia's xorshift128. The same name always gives the same choices, so any one case can be run again alone. */
export class Random {
  readonly #state: Uint32Array;

  constructor(name: string) {
    const digest = createHash('sha256').update(name).digest();
    this.#state = Uint32Array.from([0, 4, 8, 12], (offset) => digest.readUInt32LE(offset));
  }

  /** A whole number from 0 up to, and not including, `limit`. */
  below(limit: number): number {
    const [first = 0, , , last = 0] = this.#state;
    const mixed = first ^ (first << 11);
    this.#state.copyWithin(0, 1)[3] = last ^ (last >>> 19) ^ mixed ^ (mixed >>> 8);
    return Math.floor(((this.#state[3] ?? 0) / 2 ** 32) * limit);
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }

  /** `bytes`, cut as a socket might deliver them. */
  chunks(bytes: Buffer): Buffer[] {
    const chunks: Buffer[] = [];
    const most = 1 + Math.max(this.pick([8, 500, 65_536]), bytes.length >> 7);
    for (let at = 0; at < bytes.length;) chunks.push(bytes.subarray(at, (at += 1 + this.below(most))));
    return chunks;
  }
}
