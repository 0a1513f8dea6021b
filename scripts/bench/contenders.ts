/** The proxies under test. Each listens on loopback, for plain HTTP unless `tls` is set, and reaches the server over TLS. */
import { existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';

import { CURRENT_VERSION, findBinary } from '../cluster/binaries.ts';
import { Client } from '../cluster/client.ts';
import type { Endpoint } from '../cluster/kubeconfig.ts';
import { freePort } from '../cluster/ports.ts';
import { scratchDirectory, startProcess } from '../cluster/process.ts';
import { startProxyProcess, type ProxyProcess } from '../cluster/proxy-process.ts';
import { Caller } from './caller.ts';
import type { Bench } from './figure.ts';

export interface Contender extends Endpoint {
  readonly pid: number;
}

interface Setup {
  /** What stands in for the server. */
  readonly to?: Endpoint;
  readonly port?: number;
  /** Serve TLS, with the API server's own certificate. */
  readonly tls?: boolean;
  readonly args?: readonly string[];
}

/** With its defaults, and metrics on. */
export async function startOurs(bench: Bench, setup: Setup = {}): Promise<ProxyProcess & Contender> {
  const { cluster } = bench;
  const { to = cluster, port = 0, tls = false, args = [] } = setup;
  const certificate = [
    '--tls-cert-file',
    cluster.file('server.crt'),
    '--tls-private-key-file',
    cluster.file('server.key'),
  ];
  const listen = tls ? ['--listen', `127.0.0.1:${port}`, ...certificate] : ['--listen', `http://127.0.0.1:${port}`];
  const options = { args: [...listen, ...args], credentials: cluster.adminUser };
  const proxy = bench.keep(await startProxyProcess(to, options));
  return { ...proxy, pid: proxy.process.pid };
}

/** Calls with the administrator's token. */
export function callerOf({ cluster, keep }: Bench, to: Endpoint, userAgent: string): Caller {
  return keep(new Caller(to, cluster.adminUser.token, userAgent));
}

async function listening({ keep }: Bench, endpoint: Endpoint, command: string, args: string[]): Promise<Contender> {
  const child = keep(startProcess(command, args));
  await child.until('it listens', () => new Client(endpoint).get('/version'));
  return { ...endpoint, pid: child.pid };
}

export async function startKubectlProxy(bench: Bench): Promise<Contender> {
  const port = await freePort();
  const args = [
    'proxy',
    '--address=127.0.0.1',
    `--port=${port}`,
    `--kubeconfig=${bench.cluster.file('admin.kubeconfig')}`,
  ];
  return listening(bench, { url: `http://127.0.0.1:${port}` }, await findBinary(`kubectl ${CURRENT_VERSION}`), args);
}

/** Nothing if there is no `nginx` on the path. */
export async function startNginx(
  bench: Bench,
  { tls = false }: Pick<Setup, 'tls'> = {},
): Promise<Contender | undefined> {
  const folders = [...(process.env['PATH'] ?? '').split(delimiter), '/usr/sbin'];
  const binary = folders.map((folder) => join(folder, 'nginx')).find((path) => existsSync(path));
  if (!binary) return undefined;
  const scratch = scratchDirectory();
  bench.keep({ stop: () => scratch.remove() });
  const port = await freePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (use) => `${use}_temp_path ${scratch.path};`,
  );
  const { cluster } = bench;
  const secure = `ssl; ssl_protocols TLSv1.3; ssl_certificate ${cluster.file('server.crt')}; ssl_certificate_key ${cluster.file('server.key')}`;
  const configuration = `
    ${process.getuid?.() === 0 ? 'user root;' : ''} daemon off; master_process off; pid ${scratch.path}/pid; events {}
    http {
      access_log off; keepalive_requests 1000000; ${temporary.join(' ')}
      upstream api { server ${new URL(bench.cluster.url).host}; keepalive 32; keepalive_requests 1000000; }
      server {
        listen 127.0.0.1:${port} ${tls ? secure : ''};
        location / { proxy_pass https://api; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }
      }
    }`;
  const file = join(scratch.path, 'nginx.conf');
  writeFileSync(file, configuration);
  const endpoint = { url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`, ca: cluster.ca };
  return listening(bench, endpoint, binary, ['-e', 'stderr', '-p', scratch.path, '-c', file]);
}
