import { startProcess } from '../cluster/process.ts';
import { programArguments } from '../cluster/proxy-process.ts';
import type { Bench } from './figure.ts';

/** The peak can be read only while the process lives, so it prints its own as it exits. */
const PRINT_STATUS = `data:text/javascript,import { readFileSync } from 'node:fs';
  process.on('exit', () => console.error(readFileSync('/proc/self/status', 'utf8')));`;

export interface Run {
  readonly stdout: string;
  readonly seconds: number;
  /** The most that was ever resident, in MiB. */
  readonly peak: number;
}

/** Runs a command of the program to its end. Throws if it prints no result. */
export async function runCommand(args: readonly string[], keep: Bench['keep']): Promise<Run> {
  const begin = performance.now();
  const child = keep(startProcess(process.execPath, ['--import', PRINT_STATUS, ...programArguments(), ...args]));
  await child.exited;
  const seconds = (performance.now() - begin) / 1000;
  if (child.stdout() === '') throw new Error(child.output());
  return { stdout: child.stdout(), seconds, peak: Number(/VmHWM:\s*(\d+)/.exec(child.stderr())?.[1]) / 1024 };
}
