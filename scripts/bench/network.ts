/** A stretch of network in front of a server on loopback, which can be counted, cut and silenced. */
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

import type { Endpoint } from '../cluster/kubeconfig.ts';

export interface Network extends Endpoint {
  /** How many connections are open. */
  connections(): number;
  /** Breaks every connection. */
  cut(): void;
  /** The connections that are open now carry nothing more, and nobody is told. New ones work. */
  loseConnections(): void;
  /** While true, new connections are accepted and carry nothing either. */
  stall(on: boolean): void;
  stop(): void;
}

export async function startNetwork(to: Endpoint): Promise<Network> {
  const url = new URL(to.url);
  const port = Number(url.port);
  const open = new Map<Socket, Socket | undefined>();
  let stalled = false;

  const server = createServer({ noDelay: true }, (near) => {
    const far = stalled ? undefined : connect({ host: '127.0.0.1', port, noDelay: true });
    open.set(near, far);
    near.on('error', () => {}).on('close', () => far?.destroy());
    near.on('close', () => open.delete(near));
    if (!far) return void near.resume();
    far.on('error', () => open.get(near) && near.destroy());
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.port = String((server.address() as AddressInfo).port);

  function cut(): void {
    for (const near of open.keys()) near.resetAndDestroy();
  }

  function loseConnections(): void {
    for (const [near, far] of open) {
      far?.unpipe().resume();
      near.unpipe().resume();
      open.set(near, undefined);
    }
  }

  return {
    url: url.origin,
    ca: to.ca,
    connections: () => open.size,
    cut,
    loseConnections,
    stall(on) {
      stalled = on;
      if (on) loseConnections();
    },
    stop() {
      server.close();
      cut();
    },
  };
}
