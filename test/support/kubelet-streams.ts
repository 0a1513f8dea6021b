/**
 * A stand-in for the endpoint of a kubelet that the API server calls for exec and port-forward. It sends back what it is
 * sent. The API server speaks SPDY/3.1 to it, whatever the client spoke.
 */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { stopAtEnd } from './cluster-teardown.ts';
import { uniqueName } from './cluster.ts';
import type { Cluster } from './cluster.ts';

const [SYN_STREAM, SYN_REPLY, PING] = [0x8003_0001, 0x8003_0002, 0x8003_0006];
const FIN = 1;
const FRAME_HEADER_LENGTH = 8;

/** A connection's header blocks are one zlib stream. These are its start, and "no headers" followed by a flush. */
const ZLIB_HEADER = Buffer.from('7801', 'hex');
const NO_HEADERS = Buffer.from('000400fbff00000000000000ffff', 'hex');

/** Clients open their streams in a fixed order, so their compressed headers need not be read. */
const SESSIONS = {
  exec: { protocol: 'v4.channel.k8s.io', input: 3, output: 5, errors: [1, 7] },
  portForward: { protocol: 'portforward.k8s.io', input: 3, output: 3, errors: [1] },
};

/** Creates the running pod `echo` on a node that the stand-in serves. */
export async function createEchoPod(cluster: Cluster, namespace: string) {
  const [cert, key] = [readFileSync(cluster.file('server.crt')), readFileSync(cluster.file('server.key'))];
  const server = createServer({ cert, key }).on('upgrade', (request, socket) => {
    stopAtEnd({ stop: () => socket.destroy() });
    echo(socket, request.url?.startsWith('/exec/') ? SESSIONS.exec : SESSIONS.portForward);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  const nodeName = uniqueName('node');
  await cluster.admin.create('/api/v1/nodes', {
    metadata: { name: nodeName },
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: (server.address() as AddressInfo).port } },
    },
  });
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const spec = { nodeName, containers: [{ name: 'app', image: 'app:1' }] };
  await cluster.admin.create(pods, { metadata: { name: 'echo' }, spec });
  await cluster.admin.change(`${pods}/echo/status`, { status: { phase: 'Running' } });
}

function echo(socket: Duplex, { protocol, errors, input, output }: typeof SESSIONS.exec) {
  const headers = ['Connection: Upgrade', 'Upgrade: SPDY/3.1', `X-Stream-Protocol-Version: ${protocol}`];
  socket.write(['HTTP/1.1 101 Switching Protocols', ...headers, '', ''].join('\r\n'));

  // `kind` is a control frame's type or a data frame's stream.
  function send(kind: number, flags: number, ...parts: Buffer[]) {
    const frame = Buffer.concat([Buffer.alloc(FRAME_HEADER_LENGTH), ...parts]);
    frame.writeUInt32BE(kind, 0);
    frame.writeUInt32BE((flags << 24) | (frame.length - FRAME_HEADER_LENGTH), 4);
    socket.write(frame);
  }

  function onFrame(kind: number, flags: number, payload: Buffer) {
    if (kind === PING) send(PING, 0, payload);
    if (kind === SYN_STREAM) {
      const isFirst = payload.readUInt32BE() === 1;
      send(SYN_REPLY, 0, payload.subarray(0, 4), ...(isFirst ? [ZLIB_HEADER] : []), NO_HEADERS);
    }
    if (kind !== input) return;
    send(output, flags, payload);
    if (flags & FIN) for (const stream of errors) send(stream, FIN);
  }

  let pending = Buffer.alloc(0);
  socket.on('error', () => socket.destroy());
  socket.on('data', (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= FRAME_HEADER_LENGTH) {
      const end = FRAME_HEADER_LENGTH + pending.readUIntBE(5, 3);
      if (pending.length < end) return;
      onFrame(pending.readUInt32BE(), pending[4], pending.subarray(FRAME_HEADER_LENGTH, end));
      pending = pending.subarray(end);
    }
  });
}
