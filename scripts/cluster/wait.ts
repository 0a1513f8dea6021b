import { setTimeout as sleep } from 'node:timers/promises';

/** Generous, because it only matters when something has failed or the machine is overloaded. */
const DEFAULT_TIMEOUT_MS = 90_000;

/** Thrown by a check that knows that waiting longer is no use. */
export class FinalError extends Error {}

/**
 * Polls until `check` gives a truthy value, and returns that. An error from `check` counts as "not yet".
 * `what` completes "timed out waiting until ...".
 */
export async function eventually<T>(
  what: string,
  check: () => T | Promise<T>,
  timeoutMs: number = DEFAULT_TIMEOUT_MS,
): Promise<NonNullable<T>> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 10; ; pause = Math.min(pause * 1.5, 200)) {
    let failure = '';
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      if (error instanceof FinalError) throw error;
      failure = `: ${(error as Error).message}`;
    }
    if (Date.now() > deadline) throw new Error(`timed out waiting until ${what}${failure}`);
    await sleep(pause);
  }
}
