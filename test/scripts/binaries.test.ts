import test from 'ava';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { findBinary } from '../../scripts/cluster/binaries.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { stopAtEnd, temporaryDirectory } from '../support/cluster-teardown.ts';

const [OS, ARCH] = [process.platform, process.arch.replace('x64', 'amd64')];
const kubectlPath = (version: string) => `/kubernetes/v${version}/bin/${OS}/${ARCH}/kubectl`;
const script = (line: string) => `#!/bin/sh\n${line}\n`;
const hash = (algorithm: string, bytes: string | Uint8Array) => createHash(algorithm).update(bytes).digest('hex');
const outputOf = (path: string) => execFileSync(path, { encoding: 'utf8' }).trim();

/** The environment of a machine with an empty cache and no installer, whose official releases are these files. */
async function machineWith(files: Record<string, string | Uint8Array>) {
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    response.writeHead(url in files ? 200 : 404, { connection: 'close' }).end(files[url]);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stopAtEnd({ stop: () => server.close() });
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env = {
    PATH: temporaryDirectory(),
    XDG_CACHE_HOME: temporaryDirectory(),
    KUBERNETES_RELEASES_URL: `${url}/kubernetes`,
    ETCD_RELEASES_URL: `${url}/etcd`,
  };
  return { env, requests, downloads: () => readdirSync(`${env.XDG_CACHE_HOME}/kube-skew-proxy/official`) };
}

const KUBECTL = script('echo official');
const RELEASE = { [kubectlPath('1.34.3')]: KUBECTL, [`${kubectlPath('1.34.3')}.sha256`]: hash('sha256', KUBECTL) };

test('an official binary is downloaded, checked and kept', async (t) => {
  const { env, requests } = await machineWith(RELEASE);
  const path = await findBinary('kubectl 1.34', env);
  t.is(outputOf(path), 'official');
  t.is(await findBinary('kubectl 1.34', env), path);
  t.is(requests.length, 2);
});

test('callers that ask at once all get the one whole copy', async (t) => {
  const { env, downloads } = await machineWith(RELEASE);
  const paths = await Promise.all([1, 2, 3, 4].map(() => findBinary('kubectl 1.34', env)));
  t.deepEqual([...new Set(paths)].map(outputOf), ['official']);
  t.deepEqual(downloads(), ['kubectl-1.34.3']);
});

test('an old release is checked against the checksum that it has', async (t) => {
  const path = kubectlPath('1.9.8');
  const { env } = await machineWith({ [path]: KUBECTL, [`${path}.sha1`]: `${hash('sha1', KUBECTL)}\n` });
  t.is(outputOf(await findBinary('kubectl 1.9', env)), 'official');
});

test('a download with a wrong checksum, or none, is refused and not kept', async (t) => {
  const damaged = { ...RELEASE, [kubectlPath('1.34.3')]: KUBECTL.slice(0, -3), [kubectlPath('1.15.4')]: KUBECTL };
  const { env, downloads } = await machineWith(damaged);
  await t.throwsAsync(findBinary('kubectl 1.34', env), { message: /has sha256 \w+, but \w+ is published/ });
  await t.throwsAsync(findBinary('kubectl 1.15', env), { message: /no checksum is published/ });
  t.deepEqual(downloads(), []);
});

test('etcd is taken out of its archive', async (t) => {
  const [directory, folder] = [temporaryDirectory(), `etcd-v3.4.16-${OS}-${ARCH}`];
  mkdirSync(`${directory}/${folder}`);
  writeFileSync(`${directory}/${folder}/etcd`, script('echo etcd'));
  const archive = execFileSync('tar', ['-czf', '-', '-C', directory, folder]);
  const { env } = await machineWith({
    [`/etcd/v3.4.16/${folder}.tar.gz`]: archive,
    '/etcd/v3.4.16/SHA256SUMS': `${hash('sha256', '')}  other.zip\n${hash('sha256', archive)}  ${folder}.tar.gz\n`,
  });
  t.is(outputOf(await findBinary('etcd 3.4', env)), 'etcd');
});

test('KUBEBUILDER_ASSETS comes first, for the release that it holds', async (t) => {
  const { env } = await machineWith(RELEASE);
  const assets = temporaryDirectory();
  writeFileSync(`${assets}/kubectl`, script('echo "Client Version: v1.33.1"'), { mode: 0o755 });
  t.is(await findBinary('kubectl 1.33.0', { ...env, KUBEBUILDER_ASSETS: assets }), `${assets}/kubectl`);
  t.is(outputOf(await findBinary('kubectl 1.34', { ...env, KUBEBUILDER_ASSETS: assets })), 'official');
});

test('an installer on the PATH is asked for the conda-forge package, and its failure is reported', async (t) => {
  const { env, requests } = await machineWith(RELEASE);
  writeFileSync(`${env.PATH}/mamba`, script('echo "$@" > "$0.arguments"; echo "disk full" >&2; exit 1'), {
    mode: 0o755,
  });
  await t.throwsAsync(findBinary('kubectl 1.34', env), { message: /kubectl 1.34.3 from conda-forge: .*disk full/s });
  t.regex(readFileSync(`${env.PATH}/mamba.arguments`, 'utf8'), /--channel conda-forge kubernetes-client==1.34.3$/m);
  t.deepEqual(requests, []);
});

/** Runs scripts/test.ts, on a machine that can get no binaries, for one file that needs them. */
async function runWithoutBinaries(extra: NodeJS.ProcessEnv) {
  const { env } = await machineWith({});
  const args = ['--import=tsx', 'scripts/test.ts', 'test/cluster/controller-manager.test.ts'];
  const run = stopAtEnd(startProcess(process.execPath, args, { env: { ...env, ...extra } }));
  return { code: await run.exited, output: run.output() };
}

test('with no binaries, the tests that need them are skipped, and the run says so', async (t) => {
  const { code, output } = await runWithoutBinaries({});
  t.is(code, 0, output);
  t.regex(output, /^SKIPPED \d+ tests: missing etcd 3.4, kube-apiserver 1.34, kube-controller-manager 1.15/m);
});

test('with no binaries, a run in CI fails', async (t) => {
  const { code, output } = await runWithoutBinaries({ CI: 'true' });
  t.is(code, 1);
  t.regex(output, /cannot get etcd 3.4.16 .*CI is set/s);
});
