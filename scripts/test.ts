/** `npm test`: fetches the real binaries, starts one control plane for all test files, and runs ava with our arguments. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CURRENT_VERSION, ETCD } from './cluster/binaries.ts';
import type { Binary } from './cluster/binaries.ts';
import { startControlPlane } from './cluster/control-plane.ts';
import { scratchDirectory } from './cluster/process.ts';
import { USE_BUILD_VARIABLE } from './cluster/proxy-process.ts';
import {
  CLUSTER_VARIABLE,
  countSkips,
  isCi,
  MISSING_VARIABLE,
  missingBinaries,
  SKIP_LOG_VARIABLE,
} from './cluster/test-environment.ts';

const CONTROL_PLANE: Binary[] = [ETCD, `kube-apiserver ${CURRENT_VERSION}`];

/** Fetched ahead, so that no download counts against a test's time limit. */
const OTHER_BINARIES: Binary[] = [
  'kube-apiserver 1.15',
  'kube-apiserver 1.16',
  'kube-apiserver 1.18.2',
  'kube-apiserver 1.21',
  'kube-apiserver 1.25',
  'kube-controller-manager 1.9',
  'kube-controller-manager 1.15',
  `kube-controller-manager ${CURRENT_VERSION}`,
  'kube-scheduler 1.15',
  'kubectl 1.9',
  'kubectl 1.15',
  'kubectl 1.22',
  `kubectl ${CURRENT_VERSION}`,
  'kubelet 1.9',
  'kubelet 1.15',
  'helm 3.14',
  'python-kubernetes 21.7',
];

const AVA = fileURLToPath(new URL('../node_modules/.bin/ava', import.meta.url));

async function main(): Promise<number> {
  console.error('Looking for etcd and the Kubernetes binaries. The first run downloads them.');
  const missing = await missingBinaries([...CONTROL_PLANE, ...OTHER_BINARIES]);
  const problems = Object.values(missing);
  for (const problem of problems) console.error(`  ${problem}`);
  if (problems.length > 0 && isCi()) {
    console.error('CI is set, so the tests that need these may not be skipped. See docs/testing.md.');
    return 1;
  }

  const needsCluster = !process.env[CLUSTER_VARIABLE] && CONTROL_PLANE.every((binary) => !missing[binary]);
  const cluster = needsCluster ? await startControlPlane() : undefined;
  const scratch = scratchDirectory();
  const skipLog = join(scratch.path, 'skipped');
  try {
    const env = {
      ...process.env,
      ...(cluster && { [CLUSTER_VARIABLE]: cluster.directory }),
      // Only `npm test` is known to have built dist/ just now.
      ...(process.env.npm_lifecycle_event === 'test' && { [USE_BUILD_VARIABLE]: 'true' }),
      [MISSING_VARIABLE]: JSON.stringify(missing),
      [SKIP_LOG_VARIABLE]: skipLog,
    };
    const ava = spawn(process.execPath, [AVA, ...process.argv.slice(2)], { env, stdio: 'inherit' });
    const [code] = (await once(ava, 'exit')) as [number | null];
    for (const [reason, count] of countSkips(skipLog)) {
      console.error(`SKIPPED ${count} ${count === 1 ? 'test' : 'tests'}: ${reason}. See docs/testing.md.`);
    }
    return code ?? 1;
  } finally {
    await cluster?.stop();
    scratch.remove();
  }
}

process.exitCode = await main();
