import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

import { CURRENT_CLIENT, OLD_CLIENT } from '../caller.ts';
import { callerOf, startOurs } from '../contenders.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { createNode, editedNode } from '../sample-node.ts';
import { openDescriptors, residentMemory } from '../usage.ts';

const MINUTES = 10;
const SAMPLES_PER_MINUTE = 12;
const LANES = 4;
const PAUSE_MS = 100;

/** Ten minutes of every kind of request, with one watch that stays silent throughout. */
export async function soak(bench: Bench): Promise<Figure[]> {
  const { cluster } = bench;
  const proxy = await startOurs(bench);
  const current = callerOf(bench, proxy, CURRENT_CLIENT);
  const old = callerOf(bench, proxy, OLD_CLIENT);
  const quiet = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  const silent = await proxy.client(cluster.adminUser).watch(`${quiet}?watch=1&resourceVersion=0`);
  let turns = 0;
  let over = false;

  async function work(): Promise<void> {
    const path = await createNode(cluster);
    const upgrade = { headers: { connection: 'Upgrade', upgrade: 'SPDY/3.1' } };
    for (; !over; turns++) {
      const watches = await Promise.all(
        [old, current].map((caller) => caller.open('GET', '/api/v1/nodes?watch=1&resourceVersion=0')),
      );
      await Promise.all(
        watches.map(({ body }) =>
          once(
            body.on('error', () => {}),
            'data',
          ),
        ),
      );
      await old.text('PUT', path, editedNode(await old.json('GET', path), 'old'));
      await current.text('PUT', path, editedNode(await current.json('GET', path), 'current'));
      await old.text('GET', '/api/v1/nodes?limit=10');
      for (const { body } of watches) body.destroy();
      const refused = await proxy
        .client(cluster.adminUser)
        .post('/api/v1/namespaces/default/pods/none/exec', undefined, upgrade);
      if (refused.status !== 404) throw new Error(`an upgrade for no pod gave ${refused.status}`);
      await sleep(PAUSE_MS);
    }
  }

  const minutes: { memory: number; descriptors: number }[] = [];
  async function sample(): Promise<void> {
    while (!over && minutes.length < MINUTES) {
      const samples = [];
      while (!over && samples.length < SAMPLES_PER_MINUTE) {
        await sleep(60_000 / SAMPLES_PER_MINUTE);
        samples.push({ memory: residentMemory(proxy.pid), descriptors: openDescriptors(proxy.pid) });
      }
      minutes.push({
        memory: median(samples.map((s) => s.memory)),
        descriptors: median(samples.map((s) => s.descriptors)),
      });
    }
  }
  await Promise.all(
    [sample, ...Array.from({ length: LANES }, () => work)].map((run) => run().finally(() => (over = true))),
  );

  await cluster.admin.create(quiet, { metadata: { name: 'news' } });
  const cut = (await silent.next())?.type === 'ADDED' ? 0 : 1;
  silent.close();
  // The first two minutes are for the heap to reach its size.
  const growth = (name: string, key: 'memory' | 'descriptors'): Figure => {
    const values = minutes.map((minute) => minute[key]);
    return {
      name: `Soak: ${name}, last three minutes to minutes 3 to 5`,
      value: median(values.slice(-3)) / median(values.slice(2, 5)),
      unit: '×',
      target: 1.1,
      detail: `by minute: ${values.map((value) => Math.round(value)).join(', ')}`,
    };
  };
  return [
    growth('resident MiB', 'memory'),
    growth('descriptors', 'descriptors'),
    {
      name: 'Soak: silent watches cut',
      value: cut,
      unit: '',
      target: 0,
      detail: `beside ${rounded(turns * 8)} requests`,
    },
  ];
}
