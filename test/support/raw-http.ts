/** Bytes on a socket, for requests that no HTTP client would send and for connections that must stay the same one. */
import { once } from 'node:events';
import * as net from 'node:net';
import * as tls from 'node:tls';
import type { Endpoint } from '../../scripts/cluster/kubeconfig.ts';
import { eventually } from './wait.ts';

export async function openConnection({ url, ca }: Endpoint, options: tls.ConnectionOptions = {}) {
  const { protocol, hostname: host, port, pathname } = new URL(url);
  const secure = protocol === 'https:';
  const socket = secure
    ? tls.connect({ host, port: Number(port), ca, ...options })
    : net.connect(protocol === 'unix:' ? { path: pathname } : { host, port: Number(port) });
  let received = '';
  let session: Buffer | undefined;
  socket.on('data', (chunk) => (received += chunk.toString('latin1'))).on('error', () => {});
  socket.on('session', (offered) => (session = offered));
  const closed = new Promise<string>((resolve) => socket.on('close', () => resolve(received)));
  await once(socket, secure ? 'secureConnect' : 'connect');

  /** Sends a request and gives the status code of its answer. */
  async function ask(request: string) {
    const start = received.length;
    socket.write(request, 'latin1');
    return Number(await eventually('an answer arrives', () => /HTTP\/1\.1 (\d+)/.exec(received.slice(start))?.[1]));
  }

  return { socket, ask, closed, received: () => received, session: () => session };
}

export function requestHead(line: string, headers: Record<string, string | string[] | undefined> = {}) {
  const lines = Object.entries({ Host: 'localhost', ...headers }).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => `${name}: ${value}\r\n`),
  );
  return `${line} HTTP/1.1\r\n${lines.join('')}\r\n`;
}

export const WEBSOCKET = {
  Connection: 'Upgrade',
  Upgrade: 'websocket',
  'Sec-WebSocket-Version': '13',
  'Sec-WebSocket-Key': Buffer.alloc(16).toString('base64'),
  Origin: 'http://localhost',
};

export function tokenProtocol(token: string) {
  return `base64url.bearer.authorization.k8s.io.${Buffer.from(token).toString('base64url')}, binary.k8s.io`;
}
