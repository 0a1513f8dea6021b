import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { CURRENT_VERSION, findBinary } from '../../cluster/binaries.ts';
import { scratchDirectory } from '../../cluster/process.ts';
import { runCommand } from '../command.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';

const SIZE = 200 * 2 ** 20;

/** The whole `inspect` command, on the real kube-apiserver repeated to 200 MiB, from the page cache. */
export async function inspect({ rounds, keep }: Bench): Promise<Figure[]> {
  const scratch = scratchDirectory();
  keep({ stop: () => scratch.remove() });
  const file = join(scratch.path, 'program');
  writeFileSync(file, Buffer.alloc(SIZE, readFileSync(await findBinary(`kube-apiserver ${CURRENT_VERSION}`))));

  const times: number[] = [];
  const peaks: number[] = [];
  while (times.length < rounds) {
    const { stdout, seconds, peak } = await runCommand(['inspect', file], keep);
    if (!stdout.startsWith(`${file}: Kubernetes ${CURRENT_VERSION}\n`)) throw new Error(stdout);
    times.push(seconds);
    peaks.push(peak);
  }
  const detail = `slowest ${rounded(Math.max(...times))} s`;
  return [
    { name: 'Inspect a 200 MiB program', value: median(times), unit: 's', target: 3, detail },
    { name: 'Peak memory of that', value: Math.max(...peaks), unit: 'MiB', target: 150 },
  ];
}
