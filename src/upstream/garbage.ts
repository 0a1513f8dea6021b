/** The cases in which V8 would collect garbage too late, and has to be told. */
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

/** Loading the program grows the young generation, and an idle process would keep that: 10 MiB on Node 24. */
export function releaseStartUpMemory(): void {
  collector()({ type: 'major', flavor: 'last-resort' });
}

/** V8 does not know the container's limit, and would leave a list that has been sent in memory beside the next one. */
export function collectGarbage(): void {
  collector()();
}

/**
 * Call it for each piece of an answer. Buffers lie outside the heap, and relaying makes few objects. So V8 would see no
 * need to collect the young ones, and would free the spent buffers with a full collection for every 8 MB, which costs a
 * third of a list's CPU.
 */
export function countReceived(bytes: number): void {
  if ((receivedBytes += bytes) < BYTES_BETWEEN_COLLECTIONS) return;
  receivedBytes = 0;
  collector()({ type: 'minor' });
}
