/**
 * Asks a proxy for a URL every 10 ms, and notes the longest wait. It runs in a thread of its own: the thread that sends a
 * flood spends seconds on encrypting it, and would count those as the proxy's.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';

import { Client } from 'undici';

import { mainThreadTime, residentMemory } from './usage.ts';

export interface Probed {
  readonly url: string;
  readonly pid: number;
  /** The proxy is killed if it passes this. */
  readonly capMib: number;
}

/** In milliseconds: on the clock, and of processor time in the proxy's event loop. */
export interface Longest {
  wait: number;
  busy: number;
}

const { url, pid, capMib } = workerData as Probed;
const { origin, pathname: path } = new URL(url);
const client = new Client(origin, { keepAliveTimeout: 60_000 });
const ask = async (): Promise<string> => (await client.request({ method: 'GET', path })).body.text();

await ask();
let isStopped = false;
parentPort?.once('message', () => (isStopped = true)).postMessage('ready', []);

const longest: Longest = { wait: 0, busy: 0 };
for (; !isStopped; await sleep(10)) {
  const [start, busy] = [performance.now(), mainThreadTime(pid)];
  await ask();
  longest.wait = Math.max(longest.wait, performance.now() - start);
  longest.busy = Math.max(longest.busy, mainThreadTime(pid) - busy);
  if (residentMemory(pid) > capMib) process.kill(pid, 'SIGKILL');
}
await client.close();
parentPort?.postMessage(longest, []);
