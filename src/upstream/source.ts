import { isDeepStrictEqual } from 'node:util';

import type { Logger } from 'pino';

import { messageOf } from '../api/status.ts';
import { watchFiles } from './watched-files.ts';

/** A value that rotates. */
export interface Source<T> {
  /** The last good value. An Error only as long as there has been none. */
  readonly current: T | Error;
  /** Reads it again now. Never rejects. */
  refresh(): Promise<void>;
  close(): void;
}

export function fixedSource<T>(current: T | Error): Source<T> {
  return { current, refresh: () => Promise.resolve(), close() {} };
}

/**
 * What `read` makes of the files, read again whenever one of them changes. If `read` throws, as it should on a file that
 * is half written, the last good value stays and the log says so. The first failure is left to the caller to report.
 */
export function fileSource<T>(what: string, paths: readonly string[], read: () => T, logger: Logger): Source<T> {
  const close = watchFiles(paths, reload);
  let current = attempt();
  let reported = current instanceof Error ? current.message : undefined;

  function attempt(): T | Error {
    try {
      return read();
    } catch (error) {
      return new Error(messageOf(error));
    }
  }

  function reload(): void {
    const next = attempt();
    if (next instanceof Error) {
      if (current instanceof Error) current = next;
      else if (next.message !== reported) logger.warn({ cause: next.message }, `keeping the last good ${what}`);
      reported = next.message;
      return;
    }
    reported = undefined;
    if (isDeepStrictEqual(next, current)) return;
    current = next;
    logger.info({ files: [...new Set(paths)] }, `reloaded the ${what}`);
  }

  return {
    get current() {
      return current;
    },
    refresh: () => Promise.resolve(reload()),
    close,
  };
}
