import { setTimeout as sleep } from 'node:timers/promises';

import { PROTOBUF } from '../../cluster/client.ts';
import { type Caller, CURRENT_CLIENT, OLD_CLIENT, repeat } from '../caller.ts';
import { callerOf, startOurs } from '../contenders.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { cpuTime, peakMemory, residentMemory } from '../usage.ts';

const MB = 1e6;
const MIB = 1024 * 1024;
/** Each list of 100 MB takes the server seconds. */
const MOST_ROUNDS = 3;

const ENCODINGS = { JSON: 'application/json', protobuf: PROTOBUF };

interface Listing {
  readonly collection: string;
  readonly accept: string;
  readonly items: number;
}

interface Run {
  readonly cpuPerMb: number;
  /** Growth of the resident memory, in bodies. */
  readonly growth: number;
  readonly longestWait: number;
}

type Runs = Record<10 | 100, Run[]>;

/** About 20 kB of small fields, which cost more to rewrite than a few long ones. */
function podTemplate(index: number): object {
  const env = Array.from({ length: 25 }, (_, n) => ({
    name: `SETTING_${n}`,
    value: `value-${index}-${n}`.padEnd(90, 'x'),
  }));
  const containers = ['a', 'b', 'c', 'd'].map((name) => ({ name, image: 'example.com/app:1', env }));
  return { metadata: { name: `template-${String(index).padStart(5, '0')}` }, template: { spec: { containers } } };
}

/** Reads a list to its end, and gives its size in bytes. */
function read(caller: Caller, { collection, accept, items }: Listing): Promise<number> {
  return caller.size(`${collection}?limit=${items}`, accept);
}

/** One list through a new proxy, while another connection asks the same event loop for `/livez`. */
async function run(bench: Bench, listing: Listing, bytes: number): Promise<Run> {
  const proxy = await startOurs(bench);
  const old = callerOf(bench, proxy, OLD_CLIENT);
  const other = callerOf(bench, { url: proxy.adminUrl }, CURRENT_CLIENT);
  const sample = await old.json('GET', `${listing.collection}?limit=5`);
  if (!sample.items[0].metadata.selfLink) throw new Error('the list was not rewritten');
  await read(old, { ...listing, items: 5 });
  await other.text('GET', '/livez');

  const before = { memory: residentMemory(proxy.pid), cpu: cpuTime(proxy.pid) };
  let longestWait = 0;
  let done = false;
  const asking = async (): Promise<void> => {
    while (!done) {
      const start = performance.now();
      await other.text('GET', '/livez');
      longestWait = Math.max(longestWait, performance.now() - start);
      await sleep(10);
    }
  };
  await Promise.all([read(old, listing).finally(() => (done = true)), asking()]);
  const growth = ((peakMemory(proxy.pid) - before.memory) * MIB) / bytes;
  const cpuPerMb = (cpuTime(proxy.pid) - before.cpu) / (bytes / MB);
  await proxy.stop();
  return { cpuPerMb, growth, longestWait };
}

/** Lists that are rewritten for a 1.15 client, which gets `selfLink` and no `managedFields`. */
export async function list(bench: Bench): Promise<Figure[]> {
  const direct = callerOf(bench, bench.cluster, CURRENT_CLIENT);
  const collection = `/api/v1/namespaces/${await bench.cluster.namespace()}/podtemplates`;
  let stored = 0;
  const create = (): Promise<string> => direct.text('POST', collection, JSON.stringify(podTemplate(stored++)));
  await create();

  const figures: Figure[] = [];
  for (const [encoding, accept] of Object.entries(ENCODINGS)) {
    const size = await read(direct, { collection, accept, items: 1 });
    const itemsIn = (megabytes: number): number => Math.ceil((megabytes * MB) / size);
    await repeat(itemsIn(100) - stored, 8, create);

    const runs: Runs = { 10: [], 100: [] };
    for (let round = 0; round < Math.min(bench.rounds, MOST_ROUNDS); round++) {
      for (const megabytes of [10, 100] as const) {
        const items = itemsIn(megabytes);
        runs[megabytes].push(await run(bench, { collection, accept, items }, items * size));
      }
    }
    figures.push(...figuresOf(`Rewritten ${encoding} list`, runs, itemsIn));
  }
  return figures;
}

function figuresOf(what: string, runs: Runs, itemsIn: (megabytes: number) => number): Figure[] {
  const middle = (megabytes: 10 | 100, key: keyof Run): number => median(runs[megabytes].map((each) => each[key]));
  const waits = [...runs[10], ...runs[100]].map(({ longestWait }) => longestWait);
  return [
    {
      name: `${what}: CPU per MB at 100 MB, to 10 MB`,
      value: middle(100, 'cpuPerMb') / middle(10, 'cpuPerMb'),
      unit: '×',
      target: 1.5,
      detail: `${rounded(middle(100, 'cpuPerMb'))} and ${rounded(middle(10, 'cpuPerMb'))} ms per MB`,
    },
    ...([10, 100] as const).map((megabytes) => ({
      name: `${what} of ${megabytes} MB: added memory, to the body`,
      value: middle(megabytes, 'growth'),
      unit: '×',
      target: 3,
      detail: `${rounded(itemsIn(megabytes))} objects`,
    })),
    {
      name: `${what}: longest wait of another request`,
      value: Math.max(...waits),
      unit: 'ms',
      target: 100,
      detail: 'of all runs',
    },
  ];
}
