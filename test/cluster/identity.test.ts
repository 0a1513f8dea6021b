import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority, issueCertificate } from '../../scripts/cluster/certificates.ts';
import { sharedCluster, temporaryDirectory, test, uniqueName } from '../support/cluster.ts';
import { arrival, MODES, proxyIn, type Caller } from '../support/identity-modes.ts';
import { startProxy } from '../support/proxy.ts';
import { tokenProtocol } from '../support/raw-http.ts';
import { lazily } from '../support/wait.ts';

const ANONYMOUS = 'system:anonymous';
const proxies = Object.fromEntries(MODES.map((mode) => [mode, lazily(() => proxyIn(mode))]));
const viewer = lazily(async () => (await sharedCluster()).user([]));

/** Who arrives. An ordinary request and an upgrade must agree. */
async function userOf(endpoint, caller: Caller = {}) {
  const [plain, upgraded] = await Promise.all([
    arrival(endpoint, caller),
    arrival(endpoint, { ...caller, upgrade: true }),
  ]);
  return plain.user === upgraded.user ? plain.user : `${plain.user}, but in an upgrade ${upgraded.user}`;
}

for (const mode of MODES) {
  const usesCertificates = mode !== 'token';
  const nobody = mode === 'own' ? 'refused with 401' : ANONYMOUS;

  test(`${mode}: a token, a certificate, both and neither`, async (t) => {
    const { proxy, node } = await proxies[mode]();
    const { name, token } = await viewer();
    t.is(await userOf(proxy, { token }), name);
    t.is(await userOf(proxy, node), usesCertificates ? node.name : ANONYMOUS);
    t.is(await userOf(proxy, { ...node, token }), name);
    t.is(await userOf(proxy), nobody);
    t.is(await userOf(proxy, { token: 'wrong' }), 'rejected by the server with 401');
    t.is(await userOf(proxy, { headers: { Authorization: 'Bearer ' } }), nobody);
    t.is(
      proxy.logs().some(({ msg }) => msg === 'a caller with a client certificate is anonymous'),
      !usesCertificates,
    );
  });

  test(`${mode}: a token in a WebSocket subprotocol never rides on the proxy's credentials`, async (t) => {
    const { proxy, node } = await proxies[mode]();
    const { name, token } = await viewer();
    const offering = (offered) => ({
      ...node,
      upgrade: true,
      headers: { 'Sec-WebSocket-Protocol': tokenProtocol(offered) },
    });
    t.is((await arrival(proxy, offering(token))).user, name);
    t.is((await arrival(proxy, offering('wrong'))).user, 'rejected by the server with 401');
  });

  test(`${mode}: Impersonate-* goes with the caller's own token, and is otherwise refused`, async (t) => {
    const { cluster, proxy, node, secret } = await proxies[mode]();
    const headers = { 'iMpErSoNaTe-User': 'jane', 'Impersonate-Group': ['a, b', 'c'] };
    for (const upgrade of [false, true]) {
      t.like(await arrival(proxy, { ...cluster.adminUser, headers, upgrade }), { user: 'jane', groups: ['a, b', 'c'] });
    }
    const { name, token } = await viewer();
    t.is(await userOf(proxy, { token, headers }), name, 'the server refuses, and the proxy lends no right');
    t.is(await userOf(proxy, { ...node, headers }), 'refused with 403');
    t.is(await userOf(proxy, { ...node, headers: { 'Impersonate-Group': 'system:masters' } }), 'refused with 403');
    t.is(await userOf(proxy, { token: secret, headers }), 'refused with 403');
  });

  test(`${mode}: X-Remote-* is removed, and Connection cannot remove the identity`, async (t) => {
    const { proxy, node } = await proxies[mode]();
    const headers = {
      'X-REMOTE-USER': 'admin',
      'x-Remote-Group': 'system:masters',
      Connection: 'Upgrade, Impersonate-User, Impersonate-Group, X-Remote-User, X-Remote-Group, Authorization',
    };
    const expected = usesCertificates
      ? { user: node.name, groups: ['system:nodes'] }
      : { user: ANONYMOUS, groups: ['system:unauthenticated'] };
    for (const upgrade of [false, true]) t.like(await arrival(proxy, { ...node, headers, upgrade }), expected);
    t.is(await userOf(proxy, { headers }), nobody);
  });

  test(`${mode}: a certificate that is foreign, expired or badly named is nobody`, async (t) => {
    const { cluster, proxy, node } = await proxies[mode]();
    const authority = { cert: cluster.ca, key: readFileSync(cluster.file('ca.key'), 'utf8') };
    const subject = { name: node.name, groups: ['system:nodes'] };
    const certificates = {
      'another authority of the same name': issueCertificate(await createAuthority('kubernetes'), subject),
      expired: issueCertificate(authority, { ...subject, notAfter: new Date(Date.now() - 60_000) }),
      'no name': cluster.certificate('', ['system:nodes']),
      'a name of spaces': cluster.certificate('  '),
      'a space at the end': cluster.certificate(`${node.name} `, subject.groups),
      'a line break': cluster.certificate('a\r\nImpersonate-Group: system:masters'),
      'a line break in a group': cluster.certificate(node.name, ['system:nodes', 'a\nb']),
    };
    for (const [fault, certificate] of Object.entries(certificates)) {
      t.is(await userOf(proxy, await certificate), usesCertificates ? 'refused with 401' : ANONYMOUS, fault);
    }
  });

  test(`${mode}: no token or key is in the log, and the agent's kubeconfig has none of the proxy's`, async (t) => {
    const { cluster, proxy, node, file, secret } = await proxies[mode]();
    const { token } = await viewer();
    await userOf(proxy, { token });
    await userOf(proxy, { token: secret, headers: { 'Sec-WebSocket-Protocol': tokenProtocol(token) } });
    await arrival(proxy, { token, headers: { 'Bad Header': 'x' } });
    const own = [cluster.adminUser.token, node.key.split('\n')[1], 'PRIVATE KEY'];
    for (const hidden of [...own, token, Buffer.from(token).toString('base64url'), secret ?? token]) {
      t.false(proxy.process.output().includes(hidden));
    }
    const written = readFileSync(file('agent.kubeconfig'), 'utf8');
    for (const hidden of [...own, 'own.pem', 'own.token', 'client-key']) t.false(written.includes(hidden));
    t.is(secret !== undefined, mode === 'own');
    t.is(statSync(file('agent.kubeconfig')).mode & 0o777, 0o600);
  });

  if (!usesCertificates) continue;
  test(`${mode}: the Node authorizer and NodeRestriction see the node`, async (t) => {
    const { proxy, node, nodeName } = await proxies[mode]();
    const kubelet = proxy.client(node);
    t.is((await kubelet.post('/api/v1/nodes', { metadata: { name: nodeName } })).status, 201);
    const other = await kubelet.post('/api/v1/nodes', { metadata: { name: uniqueName() } });
    t.regex(other.json.message, new RegExp(`node "${nodeName}" is not allowed to modify`));
    t.is((await kubelet.get('/api/v1/secrets')).status, 403);
  });
}

for (const mode of ['front-proxy', 'impersonate']) {
  test(`${mode}: a certificate gets the name and groups that it gets directly`, async (t) => {
    const { cluster, proxy } = await proxies[mode]();
    const subjects = [
      ['jane', ['b', 'a', 'x,system:masters']],
      ['joe', []],
      ['system:serviceaccount:kube-system:a', []],
    ];
    for (const [name, groups] of subjects) {
      const certificate = await cluster.certificate(name, groups);
      const direct = await arrival(cluster, certificate);
      t.like(direct, { user: name, groups: groups.toSorted() });
      for (const upgrade of [false, true]) {
        t.like(await arrival(proxy, { ...certificate, upgrade }), { user: name, groups: direct.groups });
      }
    }
  });
}

test('own: a certificate of another name, or with fewer groups, is refused', async (t) => {
  const { cluster, proxy, node } = await proxies.own();
  t.is(await userOf(proxy, await cluster.certificate('system:node:other', ['system:nodes'])), 'refused with 401');
  t.regex((await arrival(proxy, await cluster.certificate(node.name))).text, /lacks a group/);
  const more = await cluster.certificate(node.name, ['system:nodes', 'system:masters']);
  t.like(await arrival(proxy, more), { user: node.name, groups: ['system:nodes'] });
});

test('own: the secret acts as the kubeconfig user, and an outdated one stops at the proxy', async (t) => {
  const { proxy, node, secret } = await proxies.own();
  t.is(await userOf(proxy, { token: secret }), node.name);
  t.is(
    (await arrival(proxy, { upgrade: true, headers: { 'Sec-WebSocket-Protocol': tokenProtocol(secret) } })).user,
    node.name,
  );
  t.is(await userOf(proxy, { token: `${secret.slice(0, -1)}x` }), 'refused with 401');
  t.is(await userOf((await proxies.token()).proxy, { token: secret }), 'refused with 401');
});

test('own: a Unix socket vouches for its callers', async (t) => {
  const path = join(temporaryDirectory(), 'proxy.sock');
  const proxy = await startProxy(await sharedCluster(), { args: ['--identity=own', `--listen=unix:${path}`] });
  t.is(statSync(path).mode & 0o777, 0o600);
  t.is(await userOf(proxy), 'admin');
  t.is(await userOf(proxy, await viewer()), (await viewer()).name);
  t.is(await userOf(proxy, { headers: { Authorization: 'Basic YTpi' } }), 'refused with 401');
});

test('own: --trust-loopback vouches for programs, and not for web pages', async (t) => {
  const args = ['--identity=own', '--trust-loopback', '--listen=http://127.0.0.1:0'];
  const proxy = await startProxy(await sharedCluster(), { args });
  for (const Host of ['localhost', '127.0.0.1:6553', '[::1]:6553']) {
    t.is((await arrival(proxy, { headers: { Host } })).user, 'admin');
  }
  const fromPages = [
    { Host: 'example.com' },
    { Host: '127.0.0.1.example.com' },
    { Host: 'localhost:1@example.com' },
    { Origin: 'null' },
    { 'Sec-Fetch-Site': 'cross-site' },
  ];
  for (const headers of fromPages) t.is(await userOf(proxy, { headers }), 'refused with 403');
  t.is((await arrival(proxy, { upgrade: true })).user, 'refused with 403');
});
