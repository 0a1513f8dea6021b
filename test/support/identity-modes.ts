/** A proxy in each `--identity` mode, and a way to learn whom the API server took a request for. */
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { KeyPair } from '../../scripts/cluster/certificates.ts';
import type { Credentials, Endpoint } from '../../scripts/cluster/kubeconfig.ts';
import { sharedCluster, temporaryDirectory, uniqueName } from './cluster.ts';
import { startProxy } from './proxy.ts';
import { openConnection, requestHead, WEBSOCKET } from './raw-http.ts';
import { eventually } from './wait.ts';

export const MODES = ['token', 'own', 'front-proxy', 'impersonate'] as const;
export type Mode = (typeof MODES)[number];

export function replace(path: string, content: string) {
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, path);
  return path;
}

/** Under `own` the proxy is `node`, and otherwise the administrator. Every credential is in a file of `directory`. */
export async function proxyIn(mode: Mode, extraArgs: (directory: string) => string[] = () => []) {
  const cluster = await sharedCluster();
  const directory = temporaryDirectory();
  const file = (name: string) => join(directory, name);
  const nodeName = uniqueName('node');
  const node = {
    name: `system:node:${nodeName}`,
    ...(await cluster.certificate(`system:node:${nodeName}`, ['system:nodes'])),
  };
  const bundle = ({ cert, key }: KeyPair) => cert + key;
  const text = (name: Parameters<typeof cluster.file>[0]) => readFileSync(cluster.file(name), 'utf8');

  replace(file('own.pem'), bundle(node));
  replace(file('own.token'), cluster.adminUser.token);
  replace(file('front-proxy.pem'), text('front-proxy.crt') + text('front-proxy.key'));
  const user =
    mode === 'own' ? { 'client-certificate': 'own.pem', 'client-key': 'own.pem' } : { tokenFile: 'own.token' };
  const kubeconfig = {
    clusters: [{ name: 'c', cluster: { server: cluster.url, 'certificate-authority': cluster.file('ca.crt') } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
    'current-context': 'x',
  };
  const args = [
    `--identity=${mode}`,
    `--kubeconfig=${replace(file('kubeconfig'), JSON.stringify(kubeconfig))}`,
    `--client-ca-file=${replace(file('client-ca.crt'), cluster.ca)}`,
    `--write-kubeconfig=${file('agent.kubeconfig')}`,
    `--service-account-dir=${file('no-service-account')}`,
    '--log-level=trace',
    ...(mode === 'front-proxy'
      ? ['cert', 'key'].map((part) => `--proxy-client-${part}-file=${file('front-proxy.pem')}`)
      : []),
  ];
  const proxy = await startProxy(cluster, { args: [...args, ...extraArgs(directory)] });
  const secret = /token: (\S+)/.exec(readFileSync(file('agent.kubeconfig'), 'utf8'))?.[1];
  return { cluster, proxy, file, node, nodeName, secret };
}

export interface Caller extends Credentials {
  headers?: Record<string, string | string[] | undefined>;
  upgrade?: boolean;
}

/** The user in the audit log, or the proxy's own refusal, in which case the server has seen nothing. */
export async function arrival(endpoint: Endpoint, { token, cert, key, headers, upgrade }: Caller = {}) {
  const cluster = await sharedCluster();
  const userAgent = uniqueName('caller');
  const connection = await openConnection(endpoint, { cert, key });
  const status = await connection.ask(
    requestHead(upgrade ? 'GET /api/v1/services?watch=1&fieldSelector=metadata.name=none' : 'GET /version', {
      'User-Agent': userAgent,
      Authorization: token && `Bearer ${token}`,
      ...(upgrade && WEBSOCKET),
      ...headers,
    }),
  );
  const fromServer = status === 101 || /audit-id/i.test(connection.received());
  if (!fromServer) await connection.closed;
  connection.socket.destroy();
  if (!fromServer) {
    const seen = await cluster.audit({ userAgent });
    return {
      user: seen.length === 0 ? `refused with ${status}` : 'refused, but it arrived',
      groups: [],
      text: connection.received(),
    };
  }
  const event = await eventually(
    'the request is in the audit log',
    async () => (await cluster.audit({ userAgent }))[0],
  );
  const { username, groups = [] } = event.impersonatedUser ?? event.user;
  return {
    user: username || `rejected by the server with ${status}`,
    groups: groups.filter((group) => group !== 'system:authenticated').sort(),
    text: connection.received(),
  };
}
