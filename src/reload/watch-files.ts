import { realpathSync, statSync, watch, type FSWatcher } from 'node:fs';
import { dirname } from 'node:path';

/** Catches what notifications miss: a folder that is replaced or not there yet, network file systems, no inotify left. */
const POLL_MS = 2000;
/** Lets a writer finish, and makes one change of a certificate and its key. */
const SETTLE_MS = 50;

function fingerprint(path: string): string {
  try {
    const { dev, ino, size, mtimeNs, ctimeNs } = statSync(path, { bigint: true });
    return `${dev}:${ino}:${size}:${mtimeNs}:${ctimeNs}`;
  } catch {
    return 'missing';
  }
}

/** The folder of the name and, for a symbolic link, that of its target. */
function foldersOf(path: string): string[] {
  try {
    return [dirname(path), dirname(realpathSync(path))];
  } catch {
    return [dirname(path)];
  }
}

/**
 * Calls `onChange` after any of the files is written, replaced, created or removed, until the returned function is
 * called. Folders are watched, not files, because Kubernetes rotates by renaming and by swapping symbolic links.
 * Call it before the first read, so that no change falls between the two. It does not keep the process alive.
 */
export function watchFiles(paths: readonly string[], onChange: () => void): () => void {
  if (paths.length === 0) return () => {};
  let seen = paths.map(fingerprint).join();
  const watchers: FSWatcher[] = [];
  let settling: NodeJS.Timeout | undefined;

  function check(): void {
    settling = undefined;
    arm();
    const now = paths.map(fingerprint).join();
    if (now === seen) return;
    seen = now;
    onChange();
  }

  function disarm(): void {
    for (const watcher of watchers.splice(0)) watcher.close();
  }

  /** Deaf while it waits, or a busy log in the same folder would wake the proxy with every line. */
  function notice(): void {
    disarm();
    settling ??= setTimeout(check, SETTLE_MS).unref();
  }

  function arm(): void {
    disarm();
    for (const folder of new Set(paths.flatMap(foldersOf))) {
      try {
        watchers.push(watch(folder, { persistent: false }, notice).on('error', notice));
      } catch {
        // Polling covers this folder.
      }
    }
  }

  arm();
  const poll = setInterval(() => settling ?? check(), POLL_MS).unref();
  return () => {
    clearInterval(poll);
    clearTimeout(settling);
    disarm();
  };
}
