import { LRUCache } from 'lru-cache';

import { type ResourceRef, pathOf } from '../../api/request.ts';
import { type Call, identityKey } from '../call.ts';

/**
 * The requests of the proxy's own making that a caller's role refused lately, so that audit logs do not fill with 403s.
 * Rights can differ from object to object. So a refusal bars that one object for a short while, and for the rest of its
 * collection only says to try another way first.
 */
export class Refusals {
  readonly #objects = new LRUCache<string, true>({ max: 4096, ttl: 30_000 });
  readonly #collections = new LRUCache<string, true>({ max: 1024, ttl: 10 * 60_000 });

  add(call: Call, verb: string, address: ResourceRef): void {
    this.#objects.set(keyOf(call, verb, address), true);
    this.#collections.set(collectionKeyOf(call, verb, address), true);
  }

  forget(call: Call, verb: string, address: ResourceRef): void {
    this.#objects.delete(keyOf(call, verb, address));
    this.#collections.delete(collectionKeyOf(call, verb, address));
  }

  isCertain(call: Call, verb: string, address: ResourceRef): boolean {
    return this.#objects.size > 0 && this.#objects.has(keyOf(call, verb, address));
  }

  isLikely(call: Call, verb: string, address: ResourceRef): boolean {
    return this.#collections.size > 0 && this.#collections.has(collectionKeyOf(call, verb, address));
  }
}

function keyOf(call: Call, verb: string, address: ResourceRef): string {
  return `${identityKey(call.identity)} ${verb} ${pathOf(address)}`;
}

function collectionKeyOf(call: Call, verb: string, address: ResourceRef): string {
  return keyOf(call, verb, { ...address, name: '*' });
}
