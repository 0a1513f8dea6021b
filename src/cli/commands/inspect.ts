import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { basename } from 'node:path';

import { formatRelease } from '../../api/release.ts';
import { type BuildInfo, type GoModule, readBuildInfo } from '../../client/binary/build-info.ts';
import { kubernetesModules, type ModuleRelease } from '../../client/binary/modules.ts';
import { matchBuiltIn } from '../../client/built-in.ts';
import { suggestRule } from '../../client/suggest.ts';
import { InputError, unreadable } from '../../config/input-error.ts';
import { printReport } from './print-report.ts';

/** Prints the Kubernetes release that a Go program was built with, and the rule for it. The program is never run. */
export function inspect(binary: string): Promise<number> {
  return printReport(async () => {
    // client-go puts the name that the program was started under in its User-Agent.
    const name = basename(binary);
    const refusal = (cause: string): InputError =>
      new InputError([{ file: binary, cause: `${cause}. ${advice(name)}` }]);
    const info = buildInfoOf(binary);
    if (info === undefined) {
      throw refusal('has no Go build information: it is not a Go program, is compressed, or predates Go 1.13');
    }
    if (info.modules.length === 0)
      throw refusal(`was built by ${info.goVersion} without modules, so it lists no libraries`);
    const found = kubernetesModules(info.modules);
    const [best] = found;
    if (best === undefined) {
      throw new InputError([
        { file: binary, cause: `is a Go program with neither k8s.io/api nor k8s.io/client-go among its modules` },
      ]);
    }
    if (best.release === undefined) throw refusal(`has ${describe(best.module)}, which names no release`);

    const doubt =
      "estimated from a commit's date; on a release branch it would be older, so check the project's go.mod";
    return [
      `${binary}: Kubernetes ${formatRelease(best.release)}${best.estimated ? ` (${doubt})` : ''}`,
      `  built by ${info.goVersion}`,
      ...found.map(rowOf),
      '',
      "For the configuration, if its User-Agent starts with the file's name, as client-go's does by default:",
      '',
      'clients:',
      `  ${suggestRule(`${name}/`, best.release)}`,
    ];
  });
}

function advice(name: string): string {
  return matchBuiltIn(`${name}/v1.20.0 (linux/amd64) kubernetes/0000000`)?.release === undefined
    ? 'Look up k8s.io/api in the go.mod, Gopkg.lock or glide.lock of its source'
    : `${name} needs no rule: its User-Agent gives its release`;
}

function rowOf({ module, release, estimated }: ModuleRelease): string {
  const verdict = release === undefined ? 'no release' : `${estimated ? 'about ' : ''}${formatRelease(release)}`;
  return `  ${describe(module)} (${verdict})`;
}

function describe({ path, version, replacement }: GoModule): string {
  return `${path} ${version}`.trim() + (replacement === undefined ? '' : ` => ${describe(replacement)}`);
}

function buildInfoOf(binary: string): BuildInfo | undefined {
  let descriptor: number | undefined;
  try {
    const file = (descriptor = openSync(binary, 'r'));
    const { size } = fstatSync(file);
    return readBuildInfo({
      size,
      read(offset, length) {
        if (offset >= size) return Buffer.alloc(0);
        const buffer = Buffer.alloc(Math.min(length, size - offset));
        return buffer.subarray(0, readSync(file, buffer, 0, buffer.length, offset));
      },
    });
  } catch (error) {
    throw unreadable(binary, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
