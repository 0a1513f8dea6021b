import { posix } from 'node:path';

import type { Release } from '../../api/release.ts';
import type { Program } from '../program.ts';
import { type FileNode, FileSystem, type Layer } from './layer.ts';
import { formatPlatform, type ImageConfig } from './manifest.ts';

export type FoundProgram = Program & {
  /** For the entry point, this is the name that it is started under, which client-go puts in its User-Agent. */
  readonly path: string;
  readonly entryPoint: boolean;
};

/** A program that has Kubernetes' libraries. */
export type FoundClient = FoundProgram & { readonly release: Release };

/** The fields of a pod's container that override what an image starts. */
export interface ContainerCommand {
  readonly command?: readonly string[] | undefined;
  readonly args?: readonly string[] | undefined;
  readonly workingDir?: string | undefined;
}

interface Origin {
  readonly name?: string | undefined;
  readonly digest?: string | undefined;
  readonly config?: ImageConfig | undefined;
}

export interface SavedImage extends Origin {
  readonly files: readonly (readonly [path: string, node: FileNode])[];
}

/** What container runtimes use for an image that sets no PATH. */
const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The Go programs of an image. A folder or a plain tar archive is an image with one layer and no entry point. */
export class Image {
  /** Its name in an archive, if it has one there. */
  readonly name: string | undefined;
  /** Of the manifest or index that its reference leads to. Not every archive records one. */
  readonly digest: string | undefined;
  readonly platform: string | undefined;
  readonly #config: ImageConfig | undefined;
  readonly #files: FileSystem;

  constructor(layers: readonly Layer[], { name, digest, config }: Origin = {}) {
    this.name = name;
    this.digest = digest;
    this.platform = config?.os ? formatPlatform(config) : undefined;
    // Its other variables can hold secrets, and an image may be saved in a cache.
    const Env = config?.config?.Env?.filter((variable) => variable.startsWith('PATH='));
    this.#config = config && { ...config, config: { ...config.config, Env } };
    this.#files = new FileSystem(layers);
  }

  static fromJSON({ files, ...origin }: SavedImage): Image {
    return new Image([new Map(files)], origin);
  }

  toJSON(): SavedImage {
    return { name: this.name, digest: this.digest, config: this.#config, files: [...this.#files.flatten()] };
  }

  /**
   * The programs that a container of this image may call the API server with, oldest release first. That is the entry
   * point alone if it has Kubernetes' libraries. Otherwise, as when a script starts the agent, it is all that have them.
   */
  clients(container: ContainerCommand = {}): FoundClient[] {
    const clients = this.programs(container).filter((each): each is FoundClient => each.release !== undefined);
    return clients[0]?.entryPoint ? [clients[0]] : clients.toSorted((a, b) => a.release - b.release);
  }

  /** The entry point first, if the command names a Go program. Then those with a release, then the rest. */
  programs(container: ContainerCommand = {}): FoundProgram[] {
    const entry = this.#entryPoint(container);
    const entryPath = entry && this.#files.realPath(entry.path);
    const others = [...this.#files.programs()]
      .filter(([path]) => path !== entryPath)
      .map(([path, program]) => ({ ...program, path, entryPoint: false }))
      .toSorted(
        (a, b) => Number(a.release === undefined) - Number(b.release === undefined) || (a.path < b.path ? -1 : 1),
      );
    return entry === undefined ? others : [entry, ...others];
  }

  /** Every word of the command is tried, because of wrappers such as `tini -- /manager` and `sh -c 'exec manager'`. */
  #entryPoint({ command, args, workingDir }: ContainerCommand): FoundProgram | undefined {
    const { Entrypoint, Cmd, Env, WorkingDir } = this.#config?.config ?? {};
    const argv = command?.length
      ? [...command, ...(args ?? [])]
      : [...(Entrypoint ?? []), ...((args?.length ? args : Cmd) ?? [])];
    const searched = (Env?.at(-1)?.slice('PATH='.length) ?? DEFAULT_PATH).split(':');
    const named = argv
      .flatMap((argument) => [argument, ...argument.split(/[\s;&|()"']+/)])
      .flatMap((word) => (word.includes('/') ? [word] : searched.map((directory) => posix.join(directory, word))))
      .map((path) => posix.resolve('/', workingDir || WorkingDir || '', path))
      .flatMap((path) => {
        const program = this.#files.programAt(path);
        return program === undefined ? [] : [{ ...program, path, entryPoint: true }];
      });
    return named.find(({ release }) => release !== undefined) ?? named[0];
  }
}

/** Why `clients` is empty, as one line that reads well after the image's name and a colon. */
export function whyNoClient(image: Image, container: ContainerCommand = {}): string {
  const programs = image.programs(container);
  // A program that is packed, or has the libraries with no release, tells more than one that plainly lacks them.
  const telling = programs.find(({ kind, modules }) => kind === 'packed' || modules.length > 0) ?? programs[0];
  if (telling === undefined || telling.release !== undefined) return 'holds no Go program';
  return `no program in it gives a release: ${telling.path} ${telling.cause}`;
}
