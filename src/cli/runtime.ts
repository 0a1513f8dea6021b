import { executionAsyncResource } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';

const kept: object[] = [];

/** Sets V8 up for a small process that runs for months. */
export function tuneRuntime(): void {
  // On a machine with much memory, V8 lets the heap grow to four times what is alive before it collects.
  setFlagsFromString('--heap-growing-percent=30');
  // With none of `nextTick`'s records alive, a full collection frees their hidden class, and every later one takes five
  // times as long to make. Node's streams make several for each request.
  process.nextTick(() => kept.push(executionAsyncResource()));
}
