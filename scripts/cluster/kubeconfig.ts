import { writeFileSync } from 'node:fs';

/** An API server, or a proxy in front of one. */
export interface Endpoint {
  url: string;
  /** PEM. */
  ca?: string;
}

/** A bearer token, a client certificate in PEM, or neither. */
export interface Credentials {
  token?: string;
  cert?: string;
  key?: string;
}

/** Writes a kubeconfig that needs no other file, and returns its path. */
export function writeKubeconfig(path: string, { url, ca }: Endpoint, { token, cert, key }: Credentials): string {
  const base64 = (pem: string | undefined): string | undefined => pem && Buffer.from(pem).toString('base64');
  const user = { token, 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'local', cluster: { server: url, 'certificate-authority-data': base64(ca) } }],
    users: [{ name: 'local', user }],
    contexts: [{ name: 'local', context: { cluster: 'local', user: 'local' } }],
    'current-context': 'local',
  };
  writeFileSync(path, `${JSON.stringify(kubeconfig, undefined, 2)}\n`, { mode: 0o600 });
  return path;
}
