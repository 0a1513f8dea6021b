import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/**
 * Keeps one of the records that `process.nextTick` makes. With none alive, a full garbage collection frees their hidden
 * class, and V8 builds every later one by a slow path. Node's streams make several for each request.
 */
export function keepTickShape(): void {
  process.nextTick(() => kept.push(executionAsyncResource()));
}
