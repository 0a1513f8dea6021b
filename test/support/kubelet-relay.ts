import { connect, createServer } from 'node:net';
import type { NetConnectOpts } from 'node:net';
import { pipeline } from 'node:stream';

/** A server that joins each connection to `target`. Two of them, over a Unix socket, bridge network namespaces. */
export function relayTo(target: NetConnectOpts) {
  return createServer({ noDelay: true }, (socket) => {
    pipeline(socket, connect({ ...target, noDelay: true }), socket, () => socket.destroy());
  });
}
