/** Whatever test support starts is stopped when the test file ends. */
import { registerCompletionHandler } from 'ava';
import { scratchDirectory } from '../../scripts/cluster/process.ts';

const steps: (() => unknown)[] = [];

// Not an `after` hook: declaring one here would forbid a top-level `await` in the files that import this.
registerCompletionHandler(() => void tearDown());

async function tearDown() {
  for (const step of steps.toReversed()) await step();
}

export function stopAtEnd<T extends { stop(): unknown }>(running: T): T {
  steps.push(() => running.stop());
  return running;
}

export function temporaryDirectory() {
  const scratch = scratchDirectory();
  steps.push(() => scratch.remove());
  return scratch.path;
}
