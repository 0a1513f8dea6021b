/** Child processes and scratch folders that do not outlive this process, even if it is killed. */
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { eventually, FinalError } from './wait.ts';

export interface RunningProcess {
  pid: number;
  stdin: Writable;
  /** Standard output and standard error so far, as they arrived. */
  output(): string;
  stdout(): string;
  stderr(): string;
  /** The exit code, or null after a signal. */
  exited: Promise<number | null>;
  signal(signal: NodeJS.Signals): void;
  /** Sends the signal, SIGKILL by default, and gives the exit code. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
  /** `eventually`, but it gives up at once if the process ends, and its error ends with the process's last output. */
  until<T>(what: string, check: () => T | Promise<T>): Promise<NonNullable<T>>;
}

export interface ProcessOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** The kernel closes descriptor 3 when the parent dies, however it dies. A line on it says that the program has ended. */
const KILL_WHEN_ORPHANED = `(trap '' INT TERM HUP; read -r _ <&3 || kill -9 $$) >/dev/null 2>&1 & exec "$@" 3<&-`;
const REMOVE_WHEN_ORPHANED = `trap '' INT TERM HUP; read -r _; sleep 1; rm -rf -- "$1"`;

const KEPT_OUTPUT_CHARACTERS = 16 * 1024 * 1024;

export function startProcess(command: string, args: readonly string[], options: ProcessOptions = {}): RunningProcess {
  const child = spawn('/bin/sh', ['-c', KILL_WHEN_ORPHANED, 'sh', command, ...args], {
    ...options,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
  });
  const lifeline = child.stdio[3] as Socket;
  // Writing to a program that has just ended is no fault.
  for (const pipe of [child.stdin, lifeline]) pipe.on('error', () => {});
  child.once('exit', () => lifeline.resume().end('\n'));

  let ended = false;
  const exited = new Promise<number | null>((resolve, reject) => {
    child.once('error', reject).once('close', (code) => {
      ended = true;
      resolve(code);
    });
  });
  const output = collect(child.stdout, child.stderr);

  return {
    pid: child.pid ?? 0,
    stdin: child.stdin,
    output,
    stdout: collect(child.stdout),
    stderr: collect(child.stderr),
    exited,
    signal: (signal) => void child.kill(signal),
    stop(signal = 'SIGKILL') {
      child.kill(signal);
      return exited;
    },
    async until(what, check) {
      try {
        return await eventually(what, async () => {
          if (ended) throw new FinalError(`${basename(command)} ended before ${what}`);
          return check();
        });
      } catch (cause) {
        const lastLines = output().trimEnd().split('\n').slice(-25);
        throw new Error([(cause as Error).message, ...lastLines.map((line) => line.slice(0, 500))].join('\n'));
      }
    },
  };
}

function collect(...streams: Readable[]): () => string {
  let text = '';
  for (const stream of streams) {
    stream.setEncoding('utf8').on('data', (chunk: string) => {
      text += chunk;
      if (text.length > 2 * KEPT_OUTPUT_CHARACTERS) text = text.slice(-KEPT_OUTPUT_CHARACTERS);
    });
  }
  return () => text;
}

export interface ScratchDirectory {
  path: string;
  remove(): void;
}

/** A new folder that only this user can read. */
export function scratchDirectory(parent: string = tmpdir()): ScratchDirectory {
  const path = mkdtempSync(join(parent, 'kube-skew-'));
  const sweeper = spawn('/bin/sh', ['-c', REMOVE_WHEN_ORPHANED, 'sh', path], { stdio: ['pipe', 'ignore', 'ignore'] });
  sweeper.unref();
  (sweeper.stdin as Socket).unref();
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true });
      sweeper.kill('SIGKILL');
    },
  };
}
