import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { findBinary } from '../../scripts/cluster/binaries.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { userAgentOf } from '../support/agents.ts';
import { Client, sharedCluster, temporaryDirectory, testNeeding, uniqueName } from '../support/cluster.ts';
import { replace } from '../support/identity-modes.ts';
import { runProgram, startProxy } from '../support/proxy.ts';
import { openConnection, requestHead } from '../support/raw-http.ts';
import { eventually } from '../support/wait.ts';

const KUBECTLS = ['kubectl 1.9', 'kubectl 1.15', 'kubectl 1.34'] as const;
const test = await testNeeding(...KUBECTLS);
const adminOf = (proxy) => new Client({ url: proxy.adminUrl });

/** Labels a tainted Node as a 1.4 client would, and gives what is stored. */
async function editAsRelease4(cluster, client) {
  const spec = {
    podCIDR: '10.244.7.0/24',
    podCIDRs: ['10.244.7.0/24'],
    taints: [{ key: 'a', value: 'private', effect: 'NoSchedule' }],
  };
  const { metadata } = await cluster.admin.create('/api/v1/nodes', { metadata: { name: uniqueName() }, spec });
  const path = `/api/v1/nodes/${metadata.name}`;
  const { name, resourceVersion } = metadata;
  await client.put(path, {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, resourceVersion, labels: { edited: 'yes' } },
    spec: { podCIDR: spec.podCIDR },
  });
  return cluster.admin.read(path);
}

test('old and current kubectl use the written kubeconfig, which outlives a restart', async (t) => {
  const cluster = await sharedCluster();
  const home = temporaryDirectory();
  const file = join(home, 'agent.kubeconfig');
  const args = ['--identity=own', `--write-kubeconfig=${file}`, `--state-dir=${home}/state`];
  const first = await startProxy(cluster, { args });
  const written = readFileSync(file, 'utf8');
  await first.stop();
  const second = await startProxy(cluster, { args });
  t.is(readFileSync(file, 'utf8'), written.replace(first.url, second.url));
  for (const binary of KUBECTLS) {
    const command = [`--kubeconfig=${file}`, 'get', '--raw=/api/v1/namespaces/default'];
    const kubectl = startProcess(await findBinary(binary), command, { env: { HOME: home } });
    t.is(await kubectl.exited, 0, kubectl.output());
  }
});

test('an agent with only the in-cluster files is served, and its token is kept current', async (t) => {
  const cluster = await sharedCluster();
  const [first, second] = await Promise.all([cluster.user([]), cluster.user([])]);
  const root = temporaryDirectory();
  const [pod, agent] = [join(root, 'pod'), join(root, 'agent')];
  mkdirSync(pod);
  for (const [name, text] of Object.entries({ token: first.token, namespace: 'net', 'ca.crt': cluster.ca })) {
    replace(join(pod, name), text);
  }
  const env = {
    KUBECONFIG: '',
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: new URL(cluster.url).port,
  };
  const args = [
    '--kubeconfig=',
    `--service-account-dir=${pod}`,
    `--write-service-account=${agent}`,
    `--state-dir=${root}/state`,
  ];
  const read = (name) => readFileSync(join(agent, name), 'utf8');

  t.like(await runProgram([...args, '--prepare-only'], { env }), { code: 0 });
  const [ca, token] = [read('ca.crt'), read('token')];
  t.is(read('namespace'), 'net');
  const proxy = await startProxy(cluster, { args: [...args, `--write-kubeconfig=${root}/kubeconfig`], env });
  const review = await new Client({ url: proxy.url, ca }, { token }).create(
    '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    {},
  );
  t.is(review.status.userInfo.username, first.name);
  t.true(readFileSync(`${root}/kubeconfig`, 'utf8').includes(`tokenFile: ${pod}/token`));

  replace(join(pod, 'token'), second.token);
  await eventually('the token is copied', () => read('token') === second.token);
});

test('the configuration reloads on change and on SIGHUP, and a bad file leaves the last good one', async (t) => {
  const cluster = await sharedCluster();
  const proxy = await startProxy(cluster, { config: 'clients: []' });
  const file = join(proxy.directory, 'config.yaml');
  const agent = proxy.admin.with({ userAgent: 'agent/v0.0.0' });
  const count = (message) => proxy.logs().filter(({ msg }) => msg.startsWith(message)).length;
  const metrics = async () => (await adminOf(proxy).get('/metrics')).text;
  t.is((await editAsRelease4(cluster, agent)).spec.taints, undefined);

  replace(file, "clients: [{userAgent: '^agent/', version: '1.4'}]");
  await eventually('it reloads', () => count('reloaded') === 1);
  t.like(await editAsRelease4(cluster, agent), {
    metadata: { labels: { edited: 'yes' } },
    spec: { taints: [{ key: 'a' }] },
  });

  replace(file, 'clients: []\nclientz: []');
  await eventually('it objects', () => count('cannot reload') === 1);
  t.regex(proxy.logs().find(({ msg }) => msg.startsWith('cannot reload')).cause, /config\.yaml:2: /);
  t.regex(await metrics(), /^kube_skew_proxy_last_reload_successful{source="config"} 0$/m);
  t.like(await editAsRelease4(cluster, agent), { spec: { taints: [{ key: 'a' }] } });

  proxy.process.signal('SIGHUP');
  await eventually('it tries again', () => count('cannot reload') === 2);
  replace(file, 'clients: []');
  await eventually('it recovers', () => count('reloaded') === 2);
  t.regex(await metrics(), /^kube_skew_proxy_last_reload_successful{source="config"} 1$/m);
  t.regex(await metrics(), /^kube_skew_proxy_fields_kept_total{rule=".+"} [1-9]/m);
});

test('--observe changes nothing, and reports what was lost without a value', async (t) => {
  const cluster = await sharedCluster();
  const proxy = await startProxy(cluster, { args: ['--observe'] });
  const userAgent = 'flanneld/v1.4.0 (linux/amd64) kubernetes/d9560b0';
  const stored = await editAsRelease4(cluster, proxy.admin.with({ userAgent }));
  t.like(stored, { metadata: { labels: { edited: 'yes' } }, spec: { taints: undefined } });
  await proxy.admin.get('/api', { userAgent: 'stranger\u009b31m/1' });

  const clients = await eventually('the write is counted', async () => {
    const reply = await adminOf(proxy).get('/clients');
    return reply.text.includes('spec.taints') && reply;
  });
  t.like(clients.json, { observe: true, clients: [{ userAgent, release: '1.4', old: true, writes: { observed: 1 } }] });
  t.like(
    clients.json.clients[0].fields.find(({ path }) => path === 'spec.taints'),
    { resource: 'nodes', path: 'spec.taints', count: 1 },
  );

  const report = await runProgram(['report', proxy.adminUrl]);
  t.regex(report.stdout, /^flanneld +1\.4 \(old\) .* needs-proxy$[^]*^ +at risk +nodes +spec\.taints +1 +\d+s ago$/m);
  t.regex(report.stdout, /^stranger.* unidentified /m);
  t.false(report.stdout.includes('\u009b'));
  const metrics = (await adminOf(proxy).get('/metrics')).text;
  t.regex(metrics, /^kube_skew_proxy_fields_at_risk_total{rule=".+"} [1-9]/m);
  t.regex(metrics, /^kube_skew_proxy_responses_total{code="200"} 2$/m);
  t.notRegex(metrics, /stranger/);
  t.notRegex(clients.text + report.stdout + metrics + proxy.process.output(), /private|10\.244\.7/);

  const alerts = readFileSync(new URL('../../deploy/alerts.yaml', import.meta.url), 'utf8');
  for (const name of new Set(alerts.match(/kube_skew_proxy_\w+/g))) t.true(metrics.includes(`# TYPE ${name} `), name);
});

test('SIGTERM: not ready, the write in flight lands, watches end cleanly, exit 0', async (t) => {
  const cluster = await sharedCluster();
  const proxy = await startProxy(cluster);
  const collection = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  const Authorization = `Bearer ${cluster.adminUser.token}`;
  await eventually('it is ready', async () => (await adminOf(proxy).get('/readyz')).status === 200);
  t.regex(
    (await proxy.admin.get('/readyz?verbose')).text,
    /etcd ok/,
    "on the main listener the path is the API server's",
  );

  // The second client is shown a view, so its events take another way through the proxy.
  const watches = await Promise.all(
    [undefined, userAgentOf('1.15')].map(async (agent) => {
      const connection = await openConnection(proxy);
      t.is(await connection.ask(requestHead(`GET ${collection}?watch=1`, { Authorization, 'User-Agent': agent })), 200);
      return connection;
    }),
  );
  const body = JSON.stringify({ metadata: { name: 'last' } });
  const write = await openConnection(proxy);
  const headers = { Authorization, 'Content-Type': 'application/json', 'Content-Length': `${body.length}` };
  t.is(await write.ask(requestHead(`POST ${collection}`, { ...headers, Expect: '100-continue' })), 100);

  proxy.process.signal('SIGTERM');
  await eventually('it is not ready', async () => (await adminOf(proxy).get('/readyz')).status === 503);
  t.is((await adminOf(proxy).get('/livez')).status, 200);
  await eventually('the watches end', () => watches.every((watch) => watch.received().endsWith('\r\n0\r\n\r\n')));
  t.is(await write.ask(body), 201);
  t.is(await proxy.process.exited, 0);
  t.is((await cluster.admin.get(`${collection}/last`)).status, 200);
  t.deepEqual(
    proxy.logs().filter(({ level }) => level === 'error'),
    [],
  );
});
