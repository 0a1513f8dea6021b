import { setImmediate as nextTurn } from 'node:timers/promises';

let last: Promise<void> = Promise.resolve();

/**
 * Await this before a costly step, such as parsing a large object or starting a TLS handshake. The steps of all requests
 * form one queue, and each turn of the event loop runs one of them. So a cheap request waits for one step at most, where
 * with a plain `setImmediate` it would wait for all that became ready together.
 */
export function takeTurn(): Promise<void> {
  return (last = last.then(() => nextTurn()));
}
