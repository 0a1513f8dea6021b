/** Debian's docker-registry on loopback. No test may name any other registry. */
import { spawnSync } from 'node:child_process';
import { sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import type { TestFn } from 'ava';
import { createAuthority, type KeyPair } from '../../scripts/cluster/certificates.ts';
import { freePort } from '../../scripts/cluster/ports.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { isCi } from '../../scripts/cluster/test-environment.ts';
import { stopAtEnd, temporaryDirectory } from './cluster-teardown.ts';
import { skippingTest } from './cluster.ts';
import { type ImageSpec, ociBlobs } from './images.ts';
import { save } from './saved-files.ts';

export const LOGIN = { username: 'reader', password: 'open-sesame' };
const PASSWORD_BCRYPT = '$2b$04$kAFacwiYIQOVkgFgxnqRRew4FQvvrLz5qRtFOnJpVnooDKESVN/AO';
const AUTH = Buffer.from(`${LOGIN.username}:${LOGIN.password}`).toString('base64');

/** The given `test`, or one that skips if there is no registry to start: `withRegistry(await testNeeding())`. */
export function withRegistry(test: TestFn): TestFn {
  if (spawnSync('docker-registry', ['--version']).status === 0) return test;
  if (isCi()) throw new Error('docker-registry is not on the PATH');
  return skippingTest('missing docker-registry');
}

/** A server of the test's own on loopback. Gives its `HOST:PORT`. */
export async function serveOnLoopback(listener: RequestListener, tls?: KeyPair) {
  const server = (tls ? createTlsServer(tls, listener) : createServer(listener)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  stopAtEnd({ stop: () => server.close().closeAllConnections() });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** With `auth`, it wants `LOGIN`: as a password of its own, or at a token service. */
export async function startRegistry({ auth }: { auth?: 'password' | 'token' } = {}) {
  const host = `127.0.0.1:${await freePort()}`;
  const tokens = auth === 'token' ? await startTokenService() : undefined;
  const htpasswd = () => ({ realm: 'test', path: save({ htpasswd: `${LOGIN.username}:${PASSWORD_BCRYPT}\n` }) });
  const config = {
    version: '0.1',
    log: { level: 'error' },
    storage: { filesystem: { rootdirectory: temporaryDirectory() } },
    http: { addr: host },
    ...(auth && { auth: tokens ? { token: tokens.config } : { htpasswd: htpasswd() } }),
  };
  const file = save({ 'config.yml': JSON.stringify(config) });
  const child = stopAtEnd(startProcess('docker-registry', ['serve', file], { env: { PATH: process.env.PATH } }));
  await child.until('it listens', () => fetch(`http://${host}/v2/`).then(Boolean, () => false));

  /** Pushes an image, or several as a multi-platform index, to `NAME:TAG`. */
  async function push(name: string, spec: ImageSpec | ImageSpec[]) {
    const [repository = '', tag = 'latest'] = name.split(':');
    const base = `http://${host}/v2/${repository}`;
    const authorization = tokens ? `Bearer ${tokens.issue(repository, ['pull', 'push'])}` : `Basic ${AUTH}`;
    const send = async (method: string, url: string, body?: Buffer, type = 'application/octet-stream') => {
      const response = await fetch(url, { method, body, headers: { authorization, 'content-type': type } });
      const text = await response.text();
      if (!response.ok) throw new Error(`${method} ${url}: ${response.status} ${text}`);
      return response;
    };
    const blobs = await ociBlobs(spec);
    for (const [i, { descriptor, content }] of blobs.entries()) {
      const { mediaType, digest } = descriptor;
      if (/manifest|index/.test(mediaType)) {
        await send('PUT', `${base}/manifests/${i === blobs.length - 1 ? tag : digest}`, content, mediaType);
      } else {
        const upload = await send('POST', `${base}/blobs/uploads/`);
        await send('PUT', `${upload.headers.get('location')}&digest=${digest}`, content);
      }
    }
    return { reference: `${host}/${repository}:${tag}`, digest: blobs.at(-1)!.descriptor.digest, blobs };
  }

  return {
    host,
    push,
    /** The file in which it keeps a blob. */
    fileOf(digest: string) {
      const hex = digest.slice('sha256:'.length);
      return join(
        config.storage.filesystem.rootdirectory,
        'docker/registry/v2/blobs/sha256',
        hex.slice(0, 2),
        hex,
        'data',
      );
    },
    /** Its access log, a line for each request. */
    log: () => child.stdout(),
    /** The environment after `docker login`. */
    loggedIn: dockerConfig({ auths: { [host]: { auth: AUTH } } }),
  };
}

/** An environment in which this is Docker's configuration, so that the user's own is never read. */
export function dockerConfig(config: object = {}) {
  return { DOCKER_CONFIG: dirname(save({ 'config.json': JSON.stringify(config) })) };
}

/** It gives anyone a token for repositories under `public/`, and `LOGIN` one for all. */
async function startTokenService() {
  const authority = await createAuthority('token-service');
  const names = { issuer: 'token-service', service: 'registry' };
  const issue = (name: string, actions: string[]) => {
    const exp = Math.floor(Date.now() / 1000) + 3600;
    return jwt(authority, {
      iss: names.issuer,
      aud: names.service,
      exp,
      access: [{ type: 'repository', name, actions }],
    });
  };
  const host = await serveOnLoopback(({ url = '', headers }, response) => {
    const name = new URLSearchParams(url.split('?')[1]).get('scope')?.split(':')[1] ?? '';
    const mayPull = name.startsWith('public/') || headers.authorization === `Basic ${AUTH}`;
    response.end(JSON.stringify({ token: issue(name, mayPull ? ['pull'] : []) }));
  });
  const rootcertbundle = save({ 'ca.crt': authority.cert });
  return { issue, config: { ...names, realm: `http://${host}/token`, rootcertbundle } };
}

function jwt({ cert, key }: KeyPair, claims: object) {
  const header = { typ: 'JWT', alg: 'ES256', x5c: [new X509Certificate(cert).raw.toString('base64')] };
  const text = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${text}.${sign('sha256', Buffer.from(text), { key, dsaEncoding: 'ieee-p1363' }).toString('base64url')}`;
}
