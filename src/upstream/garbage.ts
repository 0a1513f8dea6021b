/** The cases in which V8 would collect garbage too late, and has to be told. */
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const SHORT_ANSWER_BYTES = 64 * 1024;
const BYTES_BETWEEN_COLLECTIONS = 1024 * 1024;

let gc: NodeJS.GCFunction | undefined;
let receivedBytes = 0;

function collector(): NodeJS.GCFunction {
  if (gc !== undefined) return gc;
  setFlagsFromString('--expose-gc');
  return (gc = runInNewContext('gc') as NodeJS.GCFunction);
}

/** Loading the program would grow the young generation, and an idle process would keep that. Call `endStartUp` later. */
export function beginStartUp(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** Gives back what loading took, which is 10 MiB on Node 24, and lets the young generation grow with the load again. */
export function endStartUp(): void {
  collector()({ type: 'major', flavor: 'last-resort' });
  setFlagsFromString('--semi-space-growth-factor=2');
}

/** V8 does not know the container's limit, and would leave a list that has been sent in memory beside the next one. */
export function collectGarbage(): void {
  collector()();
}

/**
 * Call it for each piece of an answer, with the answer's size so far. Buffers lie outside the heap, and relaying a long
 * answer makes few objects. So V8 would see no need to collect the young ones, and would free the spent buffers with a
 * full collection for every 8 MB, which costs a third of a list's CPU. Short answers make objects enough.
 */
export function countReceived(pieceBytes: number, answerBytes: number): void {
  if (answerBytes <= SHORT_ANSWER_BYTES || (receivedBytes += pieceBytes) < BYTES_BETWEEN_COLLECTIONS) return;
  receivedBytes = 0;
  collector()({ type: 'minor' });
}
