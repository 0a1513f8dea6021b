/** Downloads a program from its makers' release, and checks it against the checksum that they publish. */
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { chmod, mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';

const KUBERNETES_RELEASES = 'https://dl.k8s.io/release';
const ETCD_RELEASES = 'https://github.com/etcd-io/etcd/releases/download';
const DOWNLOAD_TIMEOUT_MS = 10 * 60_000;

/** Best first. The oldest releases have only the last. */
const KUBERNETES_CHECKSUMS = ['sha256', 'sha512', 'sha1'];

const OS = process.platform;
const ARCH = process.arch === 'x64' ? 'amd64' : process.arch;

interface Checksum {
  algorithm: string;
  hex: string;
}

/** Writes the executable to `path`. `KUBERNETES_RELEASES_URL` and `ETCD_RELEASES_URL` name mirrors. */
export async function downloadOfficialRelease(
  program: string,
  version: string,
  path: string,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  if (program === 'etcd') {
    await downloadEtcd(`${env.ETCD_RELEASES_URL || ETCD_RELEASES}/v${version}`, version, path);
  } else {
    const url = `${env.KUBERNETES_RELEASES_URL || KUBERNETES_RELEASES}/v${version}/bin/${OS}/${ARCH}/${program}`;
    await download(url, await kubernetesChecksum(url), path);
  }
  await chmod(path, 0o755);
}

async function kubernetesChecksum(url: string): Promise<Checksum> {
  for (const algorithm of KUBERNETES_CHECKSUMS) {
    const hex = (await publishedText(`${url}.${algorithm}`))?.trim().split(/\s/)[0];
    if (hex) return { algorithm, hex };
  }
  throw new Error(`no checksum is published for ${url}`);
}

async function downloadEtcd(release: string, version: string, path: string): Promise<void> {
  const folder = `etcd-v${version}-${OS}-${ARCH}`;
  const name = `${folder}.tar.gz`;
  const sums = (await publishedText(`${release}/SHA256SUMS`)) ?? '';
  const [hex] = sums.split('\n').flatMap((line) => (line.trim().endsWith(name) ? line.trim().split(/\s/) : []));
  if (hex === undefined) throw new Error(`no checksum is published for ${release}/${name}`);

  const archive = `${path}.tar.gz`;
  await download(`${release}/${name}`, { algorithm: 'sha256', hex }, archive);
  await promisify(execFile)('tar', ['-xzf', archive, '-C', dirname(path), '--strip-components=1', `${folder}/etcd`]);
  await rm(archive);
}

async function download(url: string, checksum: Checksum, path: string): Promise<void> {
  const response = await get(url);
  if (!response?.body) throw new Error(`${url} was not found`);
  await pipeline(response.body, createWriteStream(path));
  const hash = createHash(checksum.algorithm);
  await pipeline(createReadStream(path), hash);
  const actual = hash.digest('hex');
  if (actual !== checksum.hex.toLowerCase()) {
    throw new Error(`${url} has ${checksum.algorithm} ${actual}, but ${checksum.hex} is published`);
  }
}

async function publishedText(url: string): Promise<string | undefined> {
  return (await get(url))?.text();
}

/** `undefined` for a 404. */
async function get(url: string): Promise<Response | undefined> {
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) }).catch((error: Error) => {
    throw new Error(`${url}: ${(error.cause instanceof Error ? error.cause : error).message}`, { cause: error });
  });
  if (response.ok) return response;
  await response.body?.cancel();
  if (response.status === 404) return undefined;
  throw new Error(`${url} answered ${response.status}`);
}
