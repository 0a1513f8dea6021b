import type { Release } from '../api/release.ts';
import { createClientDirectory } from '../client/directory.ts';
import type { Settings } from '../skew/settings.ts';

export interface LoadedSettings extends Settings {
  /** Every file that was read, so that a change to any of them can cause a reload. */
  readonly files: readonly string[];
}

/** The built-in rules, under those of `file` if there is one. Throws an InputError with every problem in it. */
export async function loadSettings(
  file: string | undefined,
  assumedRelease: Release | undefined,
): Promise<LoadedSettings> {
  // Most sidecars have no file, and should not pay for the YAML and validation libraries.
  const { clientRules, ...rest } =
    file === undefined
      ? { clientRules: [], annotations: [], registrationTaints: [], daemonSetNodeSelector: undefined, files: [] }
      : await (await import('./configuration.ts')).readConfiguration(file);
  return { ...rest, clients: createClientDirectory(clientRules, assumedRelease) };
}
