/** What a process uses, from Linux's /proc. */
import { readdirSync, readFileSync } from 'node:fs';

/** USER_HZ is 100 on every architecture that Node runs on. */
const TICK_MS = 10;

/** User and system time of all its threads, in milliseconds. */
export function cpuTime(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return (Number(fields[11]) + Number(fields[12])) * TICK_MS;
}

function mebibytes(pid: number, key: string): number {
  return Number(new RegExp(`${key}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** In MiB. */
export function residentMemory(pid: number): number {
  return mebibytes(pid, 'VmRSS');
}

/** The most that was ever resident, in MiB. */
export function peakMemory(pid: number): number {
  return mebibytes(pid, 'VmHWM');
}

export function openDescriptors(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** The time for which its event loop's thread has been on a processor, in milliseconds. Other load does not add to it. */
export function mainThreadTime(pid: number): number {
  return Number(readFileSync(`/proc/${pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;
}
