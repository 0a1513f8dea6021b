import { isDeepStrictEqual } from 'node:util';

import type { Logger } from 'pino';

import { messageOf } from '../api/status.ts';
import { watchFiles } from '../upstream/watched-files.ts';

export interface Source<T> {
  /** For logs and the metrics' `source` label. */
  readonly name: string;
  /** Throws an Error that names the cause. */
  load(): T | Promise<T>;
  /** The files whose change calls for another load. Before the first load there is no value. */
  files(value: T | undefined): readonly string[];
  /** Milliseconds between loads, for a value that ages. */
  readonly interval?: number;
}

export interface ReloadState {
  readonly name: string;
  /** Whether the latest load failed, so that an older value is in force. */
  readonly stale: boolean;
  readonly failures: number;
}

export interface Reloadable<T> extends ReloadState {
  readonly current: T;
  subscribe(onChange: () => void): void;
}

/** Keeps values up to date with their files. A load that fails leaves the last good value in force, and says so. */
export class Reloader {
  readonly #values: LiveValue<unknown>[] = [];
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  get states(): readonly ReloadState[] {
    return this.#values;
  }

  /** Rejects if the first load fails. */
  async follow<T>(source: Source<T>): Promise<Reloadable<T>> {
    const value = new LiveValue(source, this.#logger);
    await value.start();
    this.#values.push(value);
    return value;
  }

  reloadAll(): void {
    for (const value of this.#values) value.reload();
  }

  close(): void {
    for (const value of this.#values) value.close();
  }
}

class LiveValue<T> implements Reloadable<T> {
  readonly name: string;
  /** Set by `start`, before anything else can see it. */
  current!: T;
  stale = false;
  failures = 0;
  readonly #source: Source<T>;
  readonly #logger: Logger;
  readonly #subscribers: (() => void)[] = [];
  readonly #timer: NodeJS.Timeout | undefined;
  #watched: { files: readonly string[]; stop(): void } | undefined;
  #queue = Promise.resolve();

  constructor(source: Source<T>, logger: Logger) {
    this.name = source.name;
    this.#source = source;
    this.#logger = logger;
    if (source.interval !== undefined) this.#timer = setInterval(() => this.reload(), source.interval).unref();
  }

  /** Watches before it reads, so that no change falls between the two. */
  async start(): Promise<void> {
    this.#watch();
    const first = (async () => {
      this.current = await this.#source.load();
      this.#watch();
    })();
    this.#queue = first.catch(() => this.close());
    await first;
  }

  subscribe(onChange: () => void): void {
    this.#subscribers.push(onChange);
  }

  /** Loads run one after another, so that a slow one cannot overwrite a newer value. */
  reload(): void {
    this.#queue = this.#queue.then(() => this.#load());
  }

  close(): void {
    clearInterval(this.#timer);
    this.#watched?.stop();
  }

  async #load(): Promise<void> {
    try {
      const next = await this.#source.load();
      if (!this.stale && isDeepStrictEqual(next, this.current)) return;
      this.current = next;
      this.#watch();
      for (const onChange of this.#subscribers) onChange();
      this.stale = false;
      this.#logger.info({ source: this.name }, 'reloaded');
    } catch (error) {
      this.stale = true;
      this.failures++;
      this.#logger.error(
        { source: this.name, cause: messageOf(error) },
        'cannot reload; the last good one stays in force',
      );
    }
  }

  #watch(): void {
    const files = this.#source.files(this.current);
    if (files.length === 0 || isDeepStrictEqual(files, this.#watched?.files)) return;
    this.#watched?.stop();
    this.#watched = { files, stop: watchFiles(files, () => this.reload()) };
  }
}
