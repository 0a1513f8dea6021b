import { join } from 'node:path';
import { createAuthority, issueCertificate } from '../../scripts/cluster/certificates.ts';
import { writeKubeconfig } from '../../scripts/cluster/kubeconfig.ts';
import { Client, sharedCluster, temporaryDirectory, test } from '../support/cluster.ts';
import { proxyIn, replace } from '../support/identity-modes.ts';
import { startProxy } from '../support/proxy.ts';
import { eventually } from '../support/wait.ts';

const readiness = (proxy) => new Client({ url: proxy.adminUrl }).get('/readyz');
const becomesReady = (proxy) => eventually('it is ready', async () => (await readiness(proxy)).status === 200);

/** Waits until both `/readyz` and the log give the cause. */
async function isNotReady(t, proxy, cause: RegExp) {
  await eventually(`the log has ${cause}`, () => proxy.logs().some((line) => cause.test(line.cause)));
  const { status, text } = await readiness(proxy);
  t.is(status, 503);
  t.regex(text, cause);
}

test('http:// on a TLS port is not ready, and says why', async (t) => {
  const cluster = await sharedCluster();
  const proxy = await startProxy(cluster, { args: [`--upstream=${cluster.url.replace('https', 'http')}`] });
  await isNotReady(t, proxy, /TLS port.*try https/);
});

test("a refused token of the proxy's own is not ready, until the kubeconfig has a good one", async (t) => {
  const cluster = await sharedCluster();
  const proxy = await startProxy(cluster, { credentials: { token: 'revoked' } });
  await isNotReady(t, proxy, /401 to the proxy's own credentials/);
  t.is((await proxy.admin.get('/api')).status, 200, 'callers with tokens of their own are still served');
  writeKubeconfig(join(proxy.directory, 'kubeconfig'), cluster, cluster.adminUser);
  await becomesReady(proxy);
});

test('a proxy that needs no credentials is ready without any', async (t) => {
  t.true(await becomesReady(await startProxy(await sharedCluster(), { credentials: {} })));
});

test('a front-proxy certificate is ready only if the server trusts it', async (t) => {
  const { cert, key } = await issueCertificate(await createAuthority('stranger'), { name: 'front-proxy' });
  const file = replace(join(temporaryDirectory(), 'stranger.pem'), cert + key);
  const [trusted, stranger] = await Promise.all([
    proxyIn('front-proxy'),
    proxyIn('front-proxy', () => [`--proxy-client-cert-file=${file}`, `--proxy-client-key-file=${file}`]),
  ]);
  await becomesReady(trusted.proxy);
  await isNotReady(t, stranger.proxy, /401 to the front-proxy certificate/);
});
