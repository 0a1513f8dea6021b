/** Old and current writers race to increment two counters in one Deployment. */
import { setTimeout as sleep } from 'node:timers/promises';

import type { Document } from '../cluster/client.ts';
import type { Endpoint } from '../cluster/kubeconfig.ts';
import { freePort } from '../cluster/ports.ts';
import { eventually } from '../cluster/wait.ts';
import { CURRENT_CLIENT, OLD_CLIENT } from './caller.ts';
import { callerOf, startOurs } from './contenders.ts';
import type { Bench } from './figure.ts';
import { startNetwork } from './network.ts';

type Counter = 'known' | 'unknown';
const COUNTERS = ['known', 'unknown'] as const;
const STUCK_MS = 180_000;

interface Writer {
  readonly old: boolean;
  readonly method: 'PUT' | 'PATCH';
  readonly counter: Counter;
  readonly direct?: boolean;
}

const WRITERS: readonly Writer[] = [
  { old: true, method: 'PUT', counter: 'known' },
  { old: true, method: 'PATCH', counter: 'known' },
  { old: false, method: 'PUT', counter: 'unknown' },
  { old: false, method: 'PUT', counter: 'unknown', direct: true },
];

export interface Tally {
  /** Answered with 200. */
  acknowledged: number;
  /** Sent, and answered with neither 200 nor a refusal. */
  doubtful: number;
  /** In the object at the end. */
  stored: number;
}

export interface RaceResult extends Record<Counter, Tally> {
  /** Acknowledged increments that did not raise their counter above every earlier one, or are not there at the end. */
  readonly lost: number;
  /** Increments in the object that nobody sent. */
  readonly surplus: number;
}

/** Both are in a list item. 1.15 knows the first probe, and not the second. */
function probeOf(deployment: Document, counter: Counter): Document {
  const [container] = deployment.spec.template.spec.containers;
  return (container[counter === 'known' ? 'livenessProbe' : 'startupProbe'] ??= { tcpSocket: { port: 80 } });
}

function bodyOf(deployment: Document, { old, method, counter }: Writer): { body: string; value: number } {
  const probe = probeOf(deployment, counter);
  const value = (probe.initialDelaySeconds = (probe.initialDelaySeconds ?? 0) + 1);
  const { containers } = deployment.spec.template.spec;
  if (old) delete containers[0].startupProbe;
  const patch = {
    metadata: { resourceVersion: deployment.metadata.resourceVersion },
    spec: { template: { spec: { containers } } },
  };
  return { body: JSON.stringify(method === 'PUT' ? deployment : patch), value };
}

/** Makes `increments` through `via`. `progress` hears of each. */
export async function race(
  bench: Bench,
  via: Endpoint,
  increments: number,
  progress = (_done: number) => {},
): Promise<RaceResult> {
  const { admin } = bench.cluster;
  const collection = `/apis/apps/v1/namespaces/${await bench.cluster.namespace()}/deployments`;
  const path = `${collection}/counters`;
  const labels = { app: 'counters' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app' }] } };
  await admin.create(collection, {
    metadata: { name: 'counters' },
    spec: { selector: { matchLabels: labels }, template },
  });

  const acknowledged: { counter: Counter; value: number; version: number }[] = [];
  const doubtful = { known: 0, unknown: 0 };
  // Each writer has its share, or the one with the shortest way to the server would win nearly every race.
  async function write(writer: Writer): Promise<void> {
    const caller = callerOf(bench, writer.direct ? bench.cluster : via, writer.old ? OLD_CLIENT : CURRENT_CLIENT);
    let lastSuccess = Date.now();
    for (let done = 0; done < increments / WRITERS.length;) {
      if (Date.now() - lastSuccess > STUCK_MS) throw new Error(`a writer is stuck: ${JSON.stringify(writer)}`);
      // Stay level with the others, so that all of them race until the end.
      const level = done <= acknowledged.length / WRITERS.length + 1;
      const deployment = level && (await caller.json('GET', path).catch(() => sleep(50)));
      if (!deployment) {
        await sleep(2);
        continue;
      }
      const { body, value } = bodyOf(deployment, writer);
      try {
        const answer = await caller.open(writer.method, path, body);
        const stored: Document = await answer.body.json();
        if (answer.statusCode >= 500) doubtful[writer.counter]++;
        if (answer.statusCode !== 200) continue;
        acknowledged.push({ counter: writer.counter, value, version: Number(stored.metadata.resourceVersion) });
      } catch {
        doubtful[writer.counter]++;
        continue;
      }
      done++;
      lastSuccess = Date.now();
      progress(acknowledged.length);
    }
  }
  await Promise.all(WRITERS.map(write));

  const final = await eventually('the server answers', () => admin.read(path));
  let lost = 0;
  let surplus = 0;
  const [known, unknown] = COUNTERS.map((counter): Tally => {
    const stored: number = probeOf(final, counter).initialDelaySeconds ?? 0;
    const inOrder = acknowledged.filter((each) => each.counter === counter).sort((a, b) => a.version - b.version);
    let highest = 0;
    for (const { value } of inOrder) {
      if (value <= highest || value > stored) lost++;
      highest = Math.max(highest, value);
    }
    surplus += Math.max(0, stored - inOrder.length - doubtful[counter]);
    return { acknowledged: inOrder.length, doubtful: doubtful[counter], stored };
  }) as [Tally, Tally];
  return { known, unknown, lost, surplus };
}

/** How often each fault strikes, spread evenly over the race. */
export interface Faults {
  /** Of every connection on one side of the proxy, taking turns. */
  readonly cuts: number;
  readonly proxyKills: number;
  readonly serverKills: number;
}

/** The race through a proxy, with faults. Gives the faults that struck. */
export async function raceWithFaults(bench: Bench, increments: number, faults: Faults): Promise<RaceResult & Faults> {
  const { cluster, keep } = bench;
  const port = await freePort();
  const behind = keep(await startNetwork(cluster));
  let proxy = await startOurs(bench, { to: behind, port });
  const before = keep(await startNetwork(proxy));

  const struck = { cuts: 0, proxyKills: 0, serverKills: 0 };
  const strikes: Record<keyof Faults, () => Promise<void>> = {
    // Not at once, or it would always fall just after a write.
    cuts: () => sleep(struck.cuts % 7).then(() => (struck.cuts % 2 === 0 ? behind : before).cut()),
    async proxyKills() {
      await proxy.stop('SIGKILL');
      proxy = await startOurs(bench, { to: behind, port });
    },
    async serverKills() {
      await cluster.stopServer('SIGKILL');
      await cluster.startServer();
    },
  };
  let striking: Promise<unknown> = Promise.resolve();
  const result = await race(bench, before, increments, (done) => {
    for (const fault of Object.keys(strikes) as (keyof Faults)[]) {
      const every = Math.floor(increments / (faults[fault] + 1));
      if (done % every !== 0 || done / every > faults[fault]) continue;
      striking = striking.then(strikes[fault]).then(() => (struck[fault] += 1));
    }
  });
  await striking;
  return { ...result, ...struck };
}
