import { constants, type Dirent } from 'node:fs';
import { access, readdir, stat } from 'node:fs/promises';
import { join, posix } from 'node:path';

import { messageOf } from '../../api/status.ts';
import { close, fileChunks, monitored, type ReadOptions, resumable } from '../chunks.ts';
import { fromFileError } from '../unreadable.ts';
import type { TarEntry } from './tar.ts';

export interface FolderOptions extends ReadOptions {
  /** Told of each file or folder that cannot be opened. The rest is read all the same. */
  readonly onSkip?: ((path: string, cause: string) => void) | undefined;
}

/**
 * The files below a folder, as if it were an archive. A link to a file is read, because package managers fill folders
 * with those. A link to a folder is not followed, so the walk cannot loop.
 */
export async function* folderEntries(root: string, options: FolderOptions, directory = '/'): AsyncIterable<TarEntry> {
  for (const child of await readdir(join(root, directory), { withFileTypes: true })) {
    const path = posix.join(directory, child.name);
    const file = join(root, path);
    if (!(child.isDirectory() || (await isFile(child, file)))) continue;
    try {
      await access(file, constants.R_OK);
    } catch (error) {
      options.onSkip?.(file, messageOf(fromFileError(error)));
      continue;
    }
    if (child.isDirectory()) {
      yield* folderEntries(root, options, path);
      continue;
    }
    const chunks = monitored(fileChunks(file), path.slice(1), undefined, options);
    try {
      yield { path, type: 'file', linkTarget: '', content: resumable(chunks) };
    } finally {
      await close(chunks);
    }
  }
}

async function isFile(child: Dirent, file: string): Promise<boolean> {
  const target = child.isSymbolicLink() ? await stat(file).catch(() => undefined) : child;
  return target?.isFile() ?? false;
}
