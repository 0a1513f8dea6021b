/** Real control planes for tests, and a `test` that skips when their binaries cannot be had. */
import ava from 'ava';
import type { TestFn } from 'ava';
import { join } from 'node:path';
import { CURRENT_VERSION, ETCD } from '../../scripts/cluster/binaries.ts';
import type { Binary } from '../../scripts/cluster/binaries.ts';
import { Cluster, uniqueName } from '../../scripts/cluster/cluster.ts';
import { startControlPlane } from '../../scripts/cluster/control-plane.ts';
import type { ControlPlaneOptions } from '../../scripts/cluster/control-plane.ts';
import { writeKubeconfig } from '../../scripts/cluster/kubeconfig.ts';
import type { Credentials, Endpoint } from '../../scripts/cluster/kubeconfig.ts';
import { CLUSTER_VARIABLE, isCi, missingBinaries, recordSkip } from '../../scripts/cluster/test-environment.ts';
import { stopAtEnd, temporaryDirectory } from './cluster-teardown.ts';
import { lazily } from './wait.ts';

export { Client, JSON_PATCH, MERGE_PATCH, PROTOBUF, STRATEGIC_PATCH, succeeded } from '../../scripts/cluster/client.ts';
export { temporaryDirectory, uniqueName };
export type { Cluster };

/** ava's `test`, for tests that need a control plane. */
export const test = await testNeeding();

/** `test` for tests that need more binaries too: `const test = await testNeeding('kubectl 1.15')`. */
export async function testNeeding(...binaries: Binary[]) {
  const missing = await missingBinaries([ETCD, `kube-apiserver ${CURRENT_VERSION}`, ...binaries]);
  if (Object.keys(missing).length === 0) return ava;
  if (isCi()) throw new Error(Object.values(missing).join('\n'));
  return skippingTest(`missing ${Object.keys(missing).join(', ')}`);
}

/** A `test` that skips every test and hook that is declared with it. */
export function skippingTest(reason: string) {
  const skip = (title: string) => {
    recordSkip(reason);
    ava.skip(`${title} (${reason})`, () => {});
  };
  const hook = Object.assign(() => {}, { always: () => {} });
  const members = { serial: skip, before: hook, beforeEach: hook, after: hook, afterEach: hook, macro: ava.macro };
  return Object.assign(skip, members) as unknown as TestFn;
}

/** The control plane that all test files share. Use unique names on it, and run no controller against it. */
export const sharedCluster = lazily(async (): Promise<Cluster> => {
  const directory = process.env[CLUSTER_VARIABLE];
  return directory ? new Cluster(directory) : ownCluster();
});

/** A new control plane, for tests that run controllers, restart the server or need another release. */
export async function ownCluster(options?: ControlPlaneOptions) {
  return stopAtEnd(await startControlPlane(options));
}

/** The path of a new kubeconfig for a cluster or a proxy. */
export function kubeconfigFor(endpoint: Endpoint, credentials: Credentials) {
  return writeKubeconfig(join(temporaryDirectory(), 'kubeconfig'), endpoint, credentials);
}
