import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export interface PortRange {
  first: number;
  last: number;
}

/** Below the range from which the kernel gives out ports, so that no outgoing connection takes one. */
const FOR_SERVERS: PortRange = { first: 12_000, last: 31_999 };

/**
 * A loopback port that nothing listens on. No other call, in any process, gives the same one while this process runs, so it
 * is still free for a server that is slow to start, or that restarts.
 */
export async function freePort({ first, last }: PortRange = FOR_SERVERS): Promise<number> {
  const count = last - first + 1;
  const start = randomInt(count);
  for (let offset = 0; offset < count; offset++) {
    const port = first + ((start + offset) % count);
    if ((await reserve(port)) && (await canListen(port))) return port;
  }
  throw new Error(`found no free port on 127.0.0.1 between ${first} and ${last}`);
}

/** The UDP port of the same number serves as a lock, which the kernel releases however this process ends. */
async function reserve(port: number): Promise<boolean> {
  const lock = createSocket('udp4').unref();
  try {
    await once(lock.bind(port, '127.0.0.1'), 'listening');
    return true;
  } catch {
    lock.close();
    return false;
  }
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
