import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority, issueCertificate } from '../../scripts/cluster/certificates.ts';
import { sharedCluster, test, uniqueName } from '../support/cluster.ts';
import { arrival, MODES, proxyIn, replace } from '../support/identity-modes.ts';
import { openConnection, requestHead } from '../support/raw-http.ts';
import { eventually } from '../support/wait.ts';

const authorityOf = (cluster, name) => ({
  cert: readFileSync(cluster.file(`${name}.crt`), 'utf8'),
  key: readFileSync(cluster.file(`${name}.key`), 'utf8'),
});

for (const mode of MODES) {
  test(`${mode}: every credential is replaced during a run, and no request fails`, async (t) => {
    const cluster = await sharedCluster();
    const clusterCa = authorityOf(cluster, 'ca');
    const serving = () => issueCertificate(clusterCa, { name: 'proxy', hosts: ['127.0.0.1'] });
    const [first, second] = [await serving(), await serving()];
    const { proxy, file, node } = await proxyIn(mode, (directory) => [
      `--tls-cert-file=${replace(join(directory, 'tls.crt'), first.cert)}`,
      `--tls-private-key-file=${replace(join(directory, 'tls.key'), first.key)}`,
    ]);
    const caller = mode === 'token' ? cluster.adminUser : node;
    const logged = (msg, source) =>
      proxy.process.until(`${source}: ${msg}`, () =>
        proxy.logs().some((line) => line.msg.startsWith(msg) && line.source === source),
      );

    const statuses = new Set();
    const done = new AbortController();
    t.teardown(() => done.abort());
    const load = (async () => {
      while (!done.signal.aborted) {
        statuses.add(
          await proxy
            .client(caller)
            .get('/api')
            .then(({ status }) => status, String),
        );
      }
    })();

    replace(file('tls.crt'), second.cert);
    await logged('cannot reload', 'serving-certificate');
    replace(file('tls.key'), second.key);
    await logged('reloaded', 'serving-certificate');
    const { socket } = await openConnection(proxy);
    t.deepEqual(socket.getPeerCertificate().raw, new X509Certificate(second.cert).raw);
    socket.destroy();

    const newCa = await createAuthority('next');
    replace(file('client-ca.crt'), cluster.ca + newCa.cert.slice(0, 200));
    await logged('cannot reload', 'client-ca');
    replace(file('client-ca.crt'), cluster.ca + newCa.cert);
    await logged('reloaded', 'client-ca');
    const renewed = await issueCertificate(newCa, { name: node.name, groups: ['system:nodes'] });
    t.is((await arrival(proxy, renewed)).user, mode === 'token' ? 'system:anonymous' : node.name);

    if (mode === 'own') {
      const { cert, key } = await cluster.certificate(node.name, ['system:nodes']);
      replace(file('own.pem'), cert + key);
      const fingerprint = new X509Certificate(cert).fingerprint256.replaceAll(':', '').toLowerCase();
      await eventually("the proxy's new certificate is in use", async () => {
        const review = await proxy.client(node).post('/apis/authentication.k8s.io/v1/selfsubjectreviews', {});
        return review.text.includes(fingerprint);
      });
    } else if (mode === 'impersonate') {
      const next = await cluster.user([{ verbs: ['impersonate'], resources: ['users', 'groups'] }]);
      replace(file('own.token'), next.token);
      const userAgent = uniqueName();
      await eventually("the proxy's new token is in use", async () => {
        await proxy.client(node).get('/api', { userAgent });
        return (await cluster.audit({ userAgent, user: next.name })).length > 0;
      });
    } else if (mode === 'front-proxy') {
      const lines = proxy.logs().length;
      const { cert, key } = await issueCertificate(authorityOf(cluster, 'front-proxy-ca'), { name: 'front-proxy' });
      replace(file('front-proxy.pem'), cert + key);
      await eventually('the new certificate is loaded', () =>
        /front-proxy/.test(JSON.stringify(proxy.logs().slice(lines))),
      );
      t.is((await arrival(proxy, node)).user, node.name);
    }

    done.abort();
    await load;
    t.deepEqual([...statuses], [200]);
    if (mode === 'token') return;

    const [kept, withdrawn] = [await openConnection(proxy, renewed), await openConnection(proxy, node)];
    for (const connection of [kept, withdrawn]) t.is(await connection.ask(requestHead('GET /api')), 200);
    replace(file('client-ca.crt'), newCa.cert);
    await eventually(
      'the open connection loses its identity',
      async () => (await withdrawn.ask(requestHead('GET /api'))) === 401,
    );
    t.regex(await withdrawn.closed, /no longer trusted/);
    t.is(await kept.ask(requestHead('GET /api')), 200);
    const resumed = await openConnection(proxy, { ...node, session: withdrawn.session() });
    t.is(await resumed.ask(requestHead('GET /api')), 401);
    kept.socket.destroy();
  });
}
