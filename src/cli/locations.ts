import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

import type { Environment } from './flags.ts';

/**
 * The kubeconfig, or list of them, to use when no flag names one; nothing for the in-cluster configuration. Throws an
 * Error if there is neither.
 */
export function defaultKubeconfig(environment: Environment): string | undefined {
  if (environment['KUBECONFIG']) return environment['KUBECONFIG'];
  if (environment['KUBERNETES_SERVICE_HOST']) return undefined;
  const file = join(homeIn(environment), '.kube', 'config');
  if (existsSync(file)) return file;
  throw new Error(`no API server is known: give --kubeconfig, set $KUBECONFIG, run in a pod, or create ${file}`);
}

export function defaultStateDirectory(environment: Environment): string {
  // systemd's StateDirectory= can name several.
  const fromSystemd = environment['STATE_DIRECTORY']?.split(':')[0];
  const base = environment['XDG_STATE_HOME'] || join(homeIn(environment), '.local', 'state');
  return fromSystemd || join(base, 'kube-skew-proxy');
}

/** Whether two paths lead to one file, through links too. */
export function isSameFile(a: string, b: string): boolean {
  try {
    const [first, second] = [statSync(a, { bigint: true }), statSync(b, { bigint: true })];
    return first.dev === second.dev && first.ino === second.ino;
  } catch {
    return resolve(a) === resolve(b);
  }
}

export function homeIn(environment: Environment): string {
  try {
    return environment['HOME'] || homedir();
  } catch {
    return '/'; // A container's user need not be in /etc/passwd.
  }
}
