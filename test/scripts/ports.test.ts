import { once } from 'node:events';
import { createServer } from 'node:net';
import test from 'ava';
import { freePort } from '../../scripts/cluster/ports.ts';
import { startProcess } from '../../scripts/cluster/process.ts';

// These ranges lie below the one that the other tests take their ports from.
test('a port is given once, though nothing listens on it yet', async (t) => {
  const range = { first: 11_900, last: 11_919 };
  const calls = await Promise.allSettled(Array.from({ length: 21 }, () => freePort(range)));
  const ports = calls.flatMap((call) => (call.status === 'fulfilled' ? [call.value] : []));
  t.true(ports.length > 1);
  t.is(new Set(ports).size, ports.length);
  await t.throwsAsync(freePort(range), { message: /no free port .* between 11900 and 11919/ });
});

test("another process's port is not given until that process ends", async (t) => {
  const module = new URL('../../scripts/cluster/ports.ts', import.meta.url).href;
  const script = `const { freePort } = await import(${JSON.stringify(module)});
    console.log(await freePort({ first: 11920, last: 11939 }));
    process.stdin.resume();`;
  const other = startProcess(process.execPath, ['--import=tsx', '--input-type=module', '--eval', script]);
  const port = await other.until('it has a port', () => Number(other.stdout()) || undefined);
  await t.throwsAsync(freePort({ first: port, last: port }));
  await other.stop();
  t.is(await freePort({ first: port, last: port }), port);
});

test('a port that some program listens on is not given', async (t) => {
  const server = createServer().listen(0, '127.0.0.1');
  t.teardown(() => void server.close());
  await once(server, 'listening');
  const { port } = server.address() as { port: number };
  await t.throwsAsync(freePort({ first: port, last: port }));
});
