/** The real Python client, whose models are generated from OpenAPI and throw when a required field is missing. */
import { findBinary } from '../../scripts/cluster/binaries.ts';
import type { Binary } from '../../scripts/cluster/binaries.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { type AgentOptions, confine, type Target } from './agents.ts';
import { stopAtEnd } from './cluster-teardown.ts';

/** Built for Kubernetes 1.21. Give it to `testNeeding`. */
export const PYTHON_CLIENT: Binary = 'python-kubernetes 21.7';

const PRELUDE = `
import json, sys, time
from kubernetes import client, config, watch
from kubernetes.client.rest import ApiException
config.load_kube_config()
given = json.load(sys.stdin)
def report(value):
    print(json.dumps(client.ApiClient().sanitize_for_serialization(value)))
`;

/**
 * Runs a script that finds `client`, `watch` and `ApiException` imported, the kubeconfig loaded, and `given` set.
 * Gives what the script passed to `report(value)`, in order. Throws with the traceback if the script fails.
 */
export async function runPython(
  target: Target,
  script: string,
  { credentials, given = null }: Pick<AgentOptions, 'credentials'> & { given?: unknown } = {},
): Promise<any[]> {
  const { home, kubeconfig, env } = confine(target, credentials);
  const options = { env: { ...env, KUBECONFIG: kubeconfig }, cwd: home };
  const child = stopAtEnd(startProcess(await findBinary(PYTHON_CLIENT), ['-c', PRELUDE + script], options));
  child.stdin.end(JSON.stringify(given));
  if ((await child.exited) !== 0) throw new Error(`the Python script failed: ${child.stderr()}`);
  return child
    .stdout()
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
