import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

import type { Logger } from 'pino';

import { messageOf } from '../api/status.ts';
import { clusterAuthorities, storedCredentials, type Credential } from './credentials.ts';
import type { KubeconfigCluster, KubeconfigDocument } from './kubeconfig.ts';
import type { CertificateUser } from './pem.ts';
import type { Source } from './source.ts';
import { watchFiles } from './watched-files.ts';

export type { KubeconfigCluster, KubeconfigDocument, KubeconfigExec, KubeconfigUser } from './kubeconfig.ts';
export type { CertificateUser } from './pem.ts';

const SERVICE_ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';
/** The longest that a slow plugin holds up the start. */
const FIRST_ANSWER_MS = 10_000;

export type AccessSource =
  | 'in-cluster'
  | {
      readonly kubeconfig: KubeconfigDocument;
      /** Called when the kubeconfig changes, so that the credentials inside it rotate too. */
      readonly reread?: (file: string) => Promise<KubeconfigDocument>;
    };

/** Where the API server is, how to trust it, and the proxy's own credentials, kept up to date as they rotate. */
export interface Access {
  readonly server: string;
  readonly cluster: KubeconfigCluster;
  /** PEM. None means the authorities that Node trusts. */
  readonly authorities: string | undefined;
  readonly own: Omit<Source<Credential>, 'close'>;
  /** Whom the proxy's own certificate names at this moment, if it has one. */
  certificateUser(): CertificateUser | undefined;
  close(): void;
}

interface Loaded {
  readonly document: KubeconfigDocument;
  readonly authorities: Source<string | undefined>;
  readonly own: Source<Credential>;
}

/** What a pod is given, as a kubeconfig. */
function inCluster(): KubeconfigDocument {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port)
    throw new Error('not in a cluster: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set');
  const folder = process.env['KUBE_SKEW_PROXY_SERVICE_ACCOUNT_DIR'] || SERVICE_ACCOUNT_DIR;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    file: 'the service account',
    cluster: { server, 'certificate-authority': join(folder, 'ca.crt') },
    user: { tokenFile: join(folder, 'token') },
  };
}

async function load(document: KubeconfigDocument, logger: Logger): Promise<Loaded> {
  const { cluster, user, file } = document;
  const authorities = clusterAuthorities(cluster, logger);
  if (authorities.current instanceof Error) {
    authorities.close();
    throw new Error(`${file}: the certificate authority is unusable: ${authorities.current.message}`);
  }
  const stored = storedCredentials('own credentials', user, logger);
  // As in kubectl, a token that is spelled out wins over a plugin.
  const usesPlugin = (user.exec ?? user['auth-provider']) && !user.token && !user.tokenFile;
  if (!usesPlugin) return { document, authorities, own: stored };
  const own = (await import('./plugin.ts')).pluginCredentials(user, cluster, stored, logger);
  await Promise.race([own.refresh(), delay(FIRST_ANSWER_MS, undefined, { ref: false })]);
  return { document, authorities, own };
}

function unload({ authorities, own }: Loaded): void {
  authorities.close();
  own.close();
}

/**
 * Throws if the server could not be trusted. Credentials that are missing or broken are only logged: callers with tokens
 * of their own need none, and the files may yet appear.
 */
export async function loadAccess(source: AccessSource, logger: Logger): Promise<Access> {
  const first = source === 'in-cluster' ? inCluster() : source.kubeconfig;
  const reread = source === 'in-cluster' ? undefined : source.reread;
  let loaded = await load(first, logger);
  let reloading = Promise.resolve();
  let closed = false;
  if (loaded.own.current instanceof Error) {
    logger.warn({ from: first.file, cause: loaded.own.current.message }, 'the proxy has no credentials of its own yet');
  }

  async function replace(document: KubeconfigDocument): Promise<void> {
    if (isDeepStrictEqual(document, loaded.document)) return;
    // The credentials for one cluster must never be shown to another.
    if (document.cluster.server !== first.cluster.server) throw new Error('a change of server needs a restart');
    const next = await load(document, logger);
    const problem = next.own.current;
    if (closed || (problem instanceof Error && !(loaded.own.current instanceof Error))) {
      unload(next);
      if (problem instanceof Error) throw problem;
      return;
    }
    unload(loaded);
    loaded = next;
    logger.info({ file: first.file }, 'reloaded the kubeconfig');
  }

  function reload(): Promise<void> {
    if (!reread) return reloading;
    reloading = reloading
      .then(async () => replace(await reread(first.file)))
      .catch((error: unknown) => logger.warn({ cause: messageOf(error) }, 'keeping the last good kubeconfig'));
    return reloading;
  }

  const unwatch = watchFiles(reread ? [first.file] : [], () => void reload());
  let refreshing: Promise<void> | undefined;
  return {
    server: first.cluster.server,
    cluster: first.cluster,
    get authorities() {
      const { current } = loaded.authorities;
      if (current instanceof Error) throw current;
      return current;
    },
    own: {
      get current() {
        return loaded.own.current;
      },
      refresh: () =>
        (refreshing ??= reload()
          .then(() => loaded.own.refresh())
          .finally(() => (refreshing = undefined))),
    },
    certificateUser() {
      const { current } = loaded.own;
      return current instanceof Error ? undefined : current.keyPair?.user;
    },
    close() {
      closed = true;
      unwatch();
      unload(loaded);
    },
  };
}
