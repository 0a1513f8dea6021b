/** Buffers lie outside V8's heap, so it notices them late. These are the two cases in which it has to be told. */
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const BYTES_BETWEEN_COLLECTIONS = 1024 * 1024;

let gc: NodeJS.GCFunction | undefined;
let receivedBytes = 0;

function collector(): NodeJS.GCFunction {
  if (gc !== undefined) return gc;
  setFlagsFromString('--expose-gc');
  return (gc = runInNewContext('gc') as NodeJS.GCFunction);
}

/** V8 does not know the container's limit, and would leave a list that has been sent in memory beside the next one. */
export function collectGarbage(): void {
  collector()();
}

/**
 * Call it for each piece of an answer. Relaying makes few objects, so V8 would see no need for a quick collection of the
 * young ones, and would free the spent buffers with a full collection every 8 MB. That costs a third of a list's CPU.
 */
export function countReceived(bytes: number): void {
  if ((receivedBytes += bytes) < BYTES_BETWEEN_COLLECTIONS) return;
  receivedBytes = 0;
  collector()({ type: 'minor' });
}
