import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

import { Client } from '../../cluster/client.ts';
import { freePort } from '../../cluster/ports.ts';
import { scratchDirectory, startProcess } from '../../cluster/process.ts';
import { programArguments } from '../../cluster/proxy-process.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';

const GIVE_UP_MS = 30_000;

async function timeToReady({ cluster, keep }: Bench): Promise<number> {
  const scratch = scratchDirectory();
  keep({ stop: () => scratch.remove() });
  writeFileSync(join(scratch.path, 'ca.crt'), cluster.ca);
  writeFileSync(join(scratch.path, 'token'), cluster.adminUser.token);
  const env = {
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: new URL(cluster.url).port,
    KUBE_SKEW_PROXY_SERVICE_ACCOUNT_DIR: scratch.path,
    HOME: scratch.path,
  };
  const admin = `127.0.0.1:${await freePort()}`;
  const flags = ['--listen=127.0.0.1:0', `--admin-listen=${admin}`, `--state-dir=${join(scratch.path, 'state')}`];
  const client = new Client({ url: `http://${admin}` });

  const begin = performance.now();
  const child = keep(startProcess(process.execPath, [...programArguments(), ...flags], { env }));
  while ((await client.get('/readyz').catch(() => undefined))?.status !== 200) {
    if (performance.now() - begin > GIVE_UP_MS) throw new Error(`the proxy did not get ready: ${child.output()}`);
    await sleep(10);
  }
  const time = performance.now() - begin;
  await child.stop();
  return time;
}

/** From the start of the process to a 200 from `/readyz`, as in a new pod: it also makes its serving certificate. */
export async function start(bench: Bench): Promise<Figure[]> {
  const times: number[] = [];
  while (times.length < bench.rounds) times.push(await timeToReady(bench));
  const detail = `slowest ${rounded(Math.max(...times))} ms`;
  return [{ name: 'Start to ready, in-cluster', value: median(times), unit: 'ms', target: 1000, detail }];
}
