/** What the listener holds for requests that are still arriving, and for idle connections. */
import { once } from 'node:events';
import { connect } from 'node:net';

import test from 'ava';

import { createAuthority, issueCertificate } from '../../scripts/cluster/certificates.ts';
import { MIB } from '../../src/proxy/budget-size.ts';
import { Budget } from '../../src/proxy/budget.ts';
import { parseListenAddress, urlOf } from '../../src/server/address.ts';
import { listen } from '../../src/server/listener.ts';
import { openConnection, requestHead } from '../support/raw-http.ts';
import { eventually } from '../support/wait.ts';

/** No connection here is closed by a timeout, however slow the machine. */
const NEVER_MS = 3_600_000;
const GOOD = { Authorization: 'Bearer good' };
const UNFINISHED = `GET / HTTP/1.1\r\nX: ${'x'.repeat(100_000)}`;

/** Answers as an API server that knows one token, once it has the body. It never ends its answer to `/watch`. */
function handle(request, response) {
  response.statusCode = request.headers.authorization === GOOD.Authorization ? 200 : 401;
  if (request.url === '/watch') response.flushHeaders();
  else request.resume().on('end', () => response.end());
}

async function start(t, tls?) {
  const budget = new Budget({ bytes: 16 * MIB });
  const listener = await listen({
    address: parseListenAddress(tls ? '127.0.0.1:0' : 'http://127.0.0.1:0'),
    tls,
    budget,
    receiveTimeout: NEVER_MS,
    headerTimeout: NEVER_MS,
    identify: ({ headers: { authorization } }) => ({ credentials: 'none', headers: { authorization } }),
    handle,
    tunnel: () => {},
    notify: () => {},
  });
  t.teardown(() => listener.close(0));
  return { budget, url: urlOf(listener.address) };
}

test('pipelined requests are charged while they wait, and more than 100 end the connection', async (t) => {
  const listener = await start(t);
  const { budget } = listener;
  const connection = await openConnection(listener);
  connection.socket.write(requestHead('GET /', GOOD).repeat(50));
  await eventually('all are answered', () => connection.received().split(' 200 OK').length === 51);
  t.is(budget.held, 0);

  connection.socket.write(requestHead('GET /watch', GOOD) + requestHead('GET /').repeat(10));
  await eventually('they are charged', () => budget.held >= 10 * 4096);
  connection.socket.write(requestHead('GET /').repeat(91));
  await connection.closed;
  t.is(budget.held, 0);
});

test('unfinished headers are charged after an upgrade that was declined', async (t) => {
  const listener = await start(t);
  const connection = await openConnection(listener);
  for (let i = 0; i < 3; i++) {
    t.is(await connection.ask(requestHead('GET /', { Connection: 'Upgrade', Upgrade: 'h2c' })), 401);
  }
  connection.socket.write(UNFINISHED);
  await eventually('they are charged once', () => listener.budget.held === 4 * UNFINISHED.length);
  t.is(await connection.ask('\r\nHost: a\r\n\r\n'), 401);
  t.is(listener.budget.held, 0);
});

test("strangers' unfinished headers do not cut an accepted caller's upload, on a new connection either", async (t) => {
  const listener = await start(t);
  t.is(await (await openConnection(listener)).ask(requestHead('GET /', GOOD)), 200);
  const upload = await openConnection(listener);
  upload.socket.write(requestHead('PUT /', { ...GOOD, 'Content-Length': '20001' }) + ' '.repeat(20_000));
  await eventually('it is charged', () => listener.budget.held > 0);

  const flood = [];
  for (let i = 0; i < 30; i++) {
    flood.push((await openConnection(listener)).socket);
    flood.at(-1).write(UNFINISHED);
  }
  await eventually('many are given up', () => flood.filter(({ destroyed }) => destroyed).length >= 15);
  t.false(upload.socket.destroyed);
  t.is(await upload.ask(' '), 200);
});

test("strangers' idle connections push out one another, the oldest first, and nobody else", async (t) => {
  const authority = await createAuthority('serving');
  const serving = { current: await issueCertificate(authority, { name: 'a', hosts: ['127.0.0.1'] }), subscribe() {} };
  const listener = { ...(await start(t, { serving })), ca: authority.cert };
  const open = async (head) => {
    const connection = await openConnection(listener);
    await connection.ask(head);
    return connection;
  };
  const accepted = await open(requestHead('GET /', GOOD));
  const watch = await open(requestHead('GET /watch', GOOD));
  const refused = await open(requestHead('GET /', { Authorization: 'Bearer bad' }));
  const unfinished = await open(requestHead('PUT /', { Expect: '100-continue', 'Content-Length': '1' }));

  // These never start their handshake. A restarted kubelet opens as many at once.
  const silent = [];
  t.teardown(() => silent.forEach((socket) => socket.destroy()));
  async function connectUpTo(count) {
    while (silent.length < count) {
      const port = Number(new URL(listener.url).port);
      silent.push(...Array.from({ length: 100 }, () => connect(port, '127.0.0.1').on('error', () => {})));
      await Promise.all(silent.slice(-100).map((socket) => once(socket, 'connect')));
    }
  }
  await connectUpTo(1000);
  t.is(await (await openConnection(listener)).ask(requestHead('GET /')), 401);
  t.false([refused.socket, unfinished.socket, ...silent].some(({ destroyed }) => destroyed));

  await connectUpTo(1600);
  for (const { closed } of [refused, unfinished]) t.regex(await closed, /too many connections are idle/);
  await eventually('the oldest are closed', () => silent.slice(0, 100).some(({ destroyed }) => destroyed));
  t.is(await accepted.ask(requestHead('GET /', GOOD)), 200);
  t.false(watch.socket.destroyed);
  t.is(await (await openConnection(listener)).ask(requestHead('GET /')), 401);
});

test("an accepted caller's idle connections are bounded too, and to fewer if they carried large headers", async (t) => {
  const listener = await start(t);
  const connections = [];
  for (let i = 0; i < 352; i++) {
    connections.push(await openConnection(listener));
    connections.at(-1).socket.write(requestHead('GET /', { ...GOOD, X: 'x'.repeat(120_000) }));
    await once(connections.at(-1).socket, 'data');
  }
  t.regex(await connections[0].closed, /too many connections are idle/);
  t.is(await connections.at(-256).ask(requestHead('GET /', GOOD)), 200);
});
