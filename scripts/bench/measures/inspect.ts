import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { CURRENT_VERSION, findBinary } from '../../cluster/binaries.ts';
import { scratchDirectory, startProcess } from '../../cluster/process.ts';
import { programArguments } from '../../cluster/proxy-process.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';

const SIZE = 200 * 2 ** 20;

/** The peak can be read only while the process lives, so it prints its own as it exits. */
const PRINT_STATUS = `data:text/javascript,import { readFileSync } from 'node:fs';
  process.on('exit', () => console.error(readFileSync('/proc/self/status', 'utf8')));`;

/** The whole `inspect` command, on the real kube-apiserver repeated to 200 MiB, from the page cache. */
export async function inspect({ rounds, keep }: Bench): Promise<Figure[]> {
  const scratch = scratchDirectory();
  keep({ stop: () => scratch.remove() });
  const file = join(scratch.path, 'program');
  writeFileSync(file, Buffer.alloc(SIZE, readFileSync(await findBinary(`kube-apiserver ${CURRENT_VERSION}`))));

  const times: number[] = [];
  const peaks: number[] = [];
  while (times.length < rounds) {
    const begin = performance.now();
    const child = keep(
      startProcess(process.execPath, ['--import', PRINT_STATUS, ...programArguments(), 'inspect', file]),
    );
    await child.exited;
    times.push((performance.now() - begin) / 1000);
    if (!child.stdout().startsWith(`${file}: Kubernetes ${CURRENT_VERSION}\n`)) throw new Error(child.output());
    peaks.push(Number(/VmHWM:\s*(\d+)/.exec(child.stderr())?.[1]) / 1024);
  }
  const detail = `slowest ${rounded(Math.max(...times))} s`;
  return [
    { name: 'Inspect a 200 MiB program', value: median(times), unit: 's', target: 3, detail },
    { name: 'Peak memory of that', value: Math.max(...peaks), unit: 'MiB', target: 150 },
  ];
}
