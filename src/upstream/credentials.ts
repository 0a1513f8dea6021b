import { readFileSync } from 'node:fs';

import type { Logger } from 'pino';

import type { KubeconfigCluster, KubeconfigUser } from './kubeconfig.ts';
import { certificatesIn, keyPairOf, type KeyPair } from './pem.ts';
import { fileSource, fixedSource, type Source } from './source.ts';

/** What the proxy shows the server. With neither part, a request is anonymous or has the caller's own token. */
export interface Credential {
  readonly authorization?: string | undefined;
  readonly keyPair?: KeyPair | undefined;
}

export function bearer(token: string, origin: string): string {
  const trimmed = token.trim();
  if (trimmed === '') throw new Error(`${origin} is empty`);
  if (!/^[\x20-\x7e]+$/.test(trimmed)) throw new Error(`${origin} holds characters that no token has`);
  return `Bearer ${trimmed}`;
}

function pemOf(data: string | undefined, file: string | undefined): string | undefined {
  if (data) return Buffer.from(data, 'base64').toString();
  return file ? readFileSync(file, 'utf8') : undefined;
}

function readAuthorization({ token, tokenFile, username, password }: KubeconfigUser): string | undefined {
  if (tokenFile) return bearer(readFileSync(tokenFile, 'utf8'), tokenFile);
  if (token) return bearer(token, 'the token');
  return username ? `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}` : undefined;
}

function readKeyPair(user: KubeconfigUser): KeyPair | undefined {
  const cert = pemOf(user['client-certificate-data'], user['client-certificate']);
  if (cert === undefined) return undefined;
  const origin = (!user['client-certificate-data'] && user['client-certificate']) || 'client-certificate-data';
  const key = pemOf(user['client-key-data'], user['client-key']);
  if (key === undefined) throw new Error(`${origin} comes without a client-key`);
  return keyPairOf(cert, key, origin);
}

/** The credentials that a kubeconfig's user holds itself or names files for. Plugins are not run. */
export function storedCredentials(what: string, user: KubeconfigUser, logger: Logger): Source<Credential> {
  // Ignoring it would act with more rights than the file asks for.
  if (user.as) return fixedSource<Credential>(new Error('a user with "as" is not supported'));
  const files = [user.tokenFile, user['client-certificate'], user['client-key']].flatMap((file) => file || []);
  return fileSource(
    what,
    files,
    () => ({ authorization: readAuthorization(user), keyPair: readKeyPair(user) }),
    logger,
  );
}

/** The authorities that a cluster's server is checked against; none means those that Node trusts. */
export function clusterAuthorities(cluster: KubeconfigCluster, logger: Logger): Source<string | undefined> {
  const data = cluster['certificate-authority-data'];
  const file = data ? undefined : cluster['certificate-authority'];
  const read = (): string | undefined => {
    const pem = pemOf(data, file);
    return pem === undefined ? undefined : certificatesIn(pem, file ?? 'certificate-authority-data');
  };
  return fileSource('certificate authority', file ? [file] : [], read, logger);
}
