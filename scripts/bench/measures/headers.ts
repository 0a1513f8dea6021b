import { startProxyProcess } from '../../cluster/proxy-process.ts';
import type { RequestOptions } from '../../cluster/client.ts';
import { median, type Bench, type Figure } from '../figure.ts';

const LENGTH = 60_000;
const RULES = ['.*operator.*', '^(a+)+$'];

/** Headers that cost a backtracking regular expression seconds or more. */
const CASES: Record<string, RequestOptions> = {
  'A 60 kB User-Agent, against two slow rules': { userAgent: `${'a'.repeat(500)}!`.padEnd(LENGTH, 'a') },
  'A 60 kB Connection header of spaces': { headers: { connection: `a${' '.repeat(LENGTH)}b` } },
};

export async function headers({ cluster, rounds, keep }: Bench): Promise<Figure[]> {
  const config = { clients: RULES.map((userAgent) => ({ userAgent, version: '1.15' })) };
  const client = keep(await startProxyProcess(cluster, { config })).client(cluster.adminUser);
  await client.read('/version');
  const figures: Figure[] = [];
  for (const [name, options] of Object.entries(CASES)) {
    const times: number[] = [];
    for (let round = 0; round < rounds; round++) {
      const started = performance.now();
      await client.read('/version', options);
      times.push(performance.now() - started);
    }
    figures.push({ name, value: median(times), unit: 'ms', target: 250 });
  }
  return figures;
}
