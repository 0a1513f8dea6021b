/** Clients that do not name their release: what is inferred, what is reported, and `--unidentified refuse`. */
import { Client } from '../../scripts/cluster/client.ts';
import { userAgentOf } from '../support/agents.ts';
import { PROTOBUF, sharedCluster, test, uniqueName } from '../support/cluster.ts';
import { goProtobuf } from '../support/go-protobuf.ts';
import { runProgram, startProxy } from '../support/proxy.ts';
import { eventually, lazily } from '../support/wait.ts';

const MANAGER = 'manager/v0.0.0 (linux/amd64) kubernetes/$Format';
const ARMOR = { appArmorProfile: { type: 'RuntimeDefault' } };
const start = (...args) => lazily(async () => startProxy(await sharedCluster(), { args }));
const proxies = { infer: start(), observe: start('--observe'), refuse: start('--unidentified=refuse') };

/** A new service account that calls itself `manager`. */
async function operator(proxy, verbs = ['get', 'update', 'patch']) {
  const cluster = await sharedCluster();
  const user = await cluster.user([{ apiGroups: ['*'], resources: ['*'], verbs }]);
  const client = proxy.client({ ...user, userAgent: MANAGER });
  return {
    user,
    client,
    putAs: (release, path, object) =>
      client.put(path, goProtobuf(object, release), { contentType: PROTOBUF, accept: 'application/json' }),
    row: async () => (await rowsOf(proxy)).find((row) => row.user === user.name),
    requests: async () => (await cluster.audit({ user: user.name, userAgent: MANAGER })).map(({ verb }) => verb),
  };
}

const rowsOf = async (proxy) => (await new Client({ url: proxy.adminUrl }).read('/clients')).clients;

async function create(collection, body) {
  const { admin } = await sharedCluster();
  const stored = await admin.create(collection, { ...body, metadata: { name: uniqueName() } });
  return { path: `${collection}/${stored.metadata.name}`, stored };
}

function createDeployment(pod = {}) {
  const containers = [{ name: 'app', image: 'app:1', securityContext: ARMOR }];
  const template = { metadata: { labels: { a: 'b' } }, spec: { containers, nodeSelector: { a: 'b' }, ...pod } };
  const spec = { selector: { matchLabels: { a: 'b' } }, template };
  return create('/apis/apps/v1/namespaces/default/deployments', { spec });
}

const podOf = (deployment) => deployment.spec.template.spec;

test('a protobuf PUT keeps what it proves its writer cannot know, and deletes what the writer may know', async (t) => {
  const proxy = await proxies.infer();
  const { putAs, row, user } = await operator(proxy);
  const { path, stored } = await createDeployment({ setHostnameAsFQDN: true });
  delete podOf(stored).nodeSelector;
  // 1.19 added this field, which is inside the range of 1.16 to 1.21.
  delete podOf(stored).setHostnameAsFQDN;
  const { json, headers } = await putAs(20, path, stored);
  t.deepEqual(podOf(json), podOf(stored));
  t.is(headers.warning, undefined);

  const rule = `- { userAgent: '^manager/', user: '${user.name}', version: '1.21' }`;
  t.like(await row(), {
    release: null,
    inferred: { first: '1.16', last: '1.21' },
    fields: [{ path: 'spec.template.spec.containers[].securityContext.appArmorProfile' }],
    verdict: 'needs-rule',
    suggestedRule: rule,
  });
  const { stdout } = await runProgram(['report', proxy.adminUrl]);
  t.regex(stdout, /built with 1\.16 to 1\.21\. Fields added inside that range are not protected/);
  t.true(stdout.includes(rule));
  t.true(proxy.logs().some(({ msg }) => /1\.16 to 1\.21\. Fields added inside that range are not/.test(msg)));
});

test("a current client's protobuf deletes a new field, and costs no other request", async (t) => {
  const { putAs, requests, row } = await operator(await proxies.infer());
  const { path, stored } = await createDeployment();
  delete podOf(stored).containers[0].securityContext;
  t.deepEqual(podOf((await putAs(34, path, stored)).json), podOf(stored));
  t.deepEqual(await requests(), ['update']);
  t.like(await row(), { inferred: { first: '1.25' }, verdict: 'unknown' });
});

test('an inferred client that may not read the object is forwarded with a warning', async (t) => {
  const { putAs, row } = await operator(await proxies.infer(), ['update']);
  const { path, stored } = await createDeployment();
  const { status, headers } = await putAs(20, path, stored);
  t.is(status, 200);
  t.regex(headers.warning, /kube-skew-proxy: this write was forwarded unchecked, because the caller lacks the verb/);
  t.like(await row(), { unchecked: [{ resource: 'deployments', count: 1 }] });
});

test('a write in doubt is forwarded with a warning, where a known client would be refused', async (t) => {
  const proxy = await proxies.infer();
  const { putAs } = await operator(proxy);
  const ingress = [
    {
      ports: [
        { port: 8000, endPort: 9000 },
        { port: 53, protocol: 'UDP' },
      ],
    },
  ];
  const policies = '/apis/networking.k8s.io/v1/namespaces/default/networkpolicies';
  const { path, stored } = await create(policies, { spec: { podSelector: {}, ingress } });
  stored.spec.ingress[0].ports = [22, 443, 80].map((port) => ({ port, protocol: 'TCP' }));

  t.is((await proxy.admin.with({ userAgent: userAgentOf('1.15') }).put(path, stored)).status, 422);
  const { json, headers } = await putAs(15, path, stored);
  t.deepEqual(json.spec, stored.spec);
  t.regex(headers.warning, /kube-skew-proxy: this write was forwarded unchecked, because .*endPort/);
});

test('a write that the server refuses only with the restored fields is sent as it came, with a warning', async (t) => {
  const { putAs } = await operator(await proxies.infer());
  const { path, stored } = await createDeployment({ os: { name: 'linux' } });
  // A Linux pod may not have these, but a 1.20 client cannot see that the pod is one.
  podOf(stored).securityContext = { windowsOptions: { runAsUserName: 'a' } };
  const { status, headers } = await putAs(20, path, stored);
  t.is(status, 200);
  t.regex(headers.warning, /kube-skew-proxy: .*(answered 422|dropped spec\.template\.spec\.os)/);
});

test('a stale or invalid write gets the answer that it gets directly', async (t) => {
  const { putAs } = await operator(await proxies.infer());
  const { path, stored } = await createDeployment();
  t.is((await putAs(20, path, { ...stored, spec: { ...stored.spec, replicas: -1 } })).status, 422);
  t.is((await putAs(20, path, { ...stored, spec: { ...stored.spec, replicas: 2 } })).status, 200);
  t.is((await putAs(20, path, stored)).status, 409);
});

test('writers that share a User-Agent have a row each, and their passed writes count', async (t) => {
  const proxy = await proxies.infer();
  const userAgent = `${uniqueName()}/v0.0.0`;
  const [first, second] = [(await operator(proxy)).client.with({ userAgent }), proxy.admin.with({ userAgent })];
  const { path } = await create('/api/v1/namespaces/default/configmaps', {});
  for (const client of [first, second, second]) await client.put(path, await client.read(path));
  const rows = (await rowsOf(proxy)).filter((row) => row.userAgent === userAgent);
  t.like(rows, [
    { user: 'admin', requests: 4, writes: { passed: 2 }, verdict: 'unknown' },
    { requests: 2, writes: { passed: 1 } },
  ]);
  t.is(rows.length, 2);
});

test("--observe lists the fields that an unidentified client's JSON removed, and when each was added", async (t) => {
  const proxy = await proxies.observe();
  const { client, row } = await operator(proxy);
  const { path, stored } = await createDeployment();
  podOf(stored).containers[0].securityContext = {};
  podOf(stored).nodeSelector = { c: 'd' };
  // The server puts this default back.
  delete podOf(stored).dnsPolicy;
  t.is((await client.put(path, stored)).status, 200);

  const { removed, verdict, writes } = await row();
  const field = 'spec.template.spec.containers[].securityContext.appArmorProfile';
  t.like(
    { removed, verdict, writes },
    { removed: [{ path: field, added: '1.30' }], verdict: 'needs-rule', writes: { observed: 1 } },
  );
  t.is(removed.length, 1);
  t.true((await runProgram(['report', proxy.adminUrl])).stdout.includes(`${field} (added in 1.30)`));
});

test('--observe lists the fields removed from a custom resource that no crds covers', async (t) => {
  const { admin } = await sharedCluster();
  const group = `${uniqueName()}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  await admin.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `routes.${group}` },
    spec: { group, scope: 'Cluster', names: { plural: 'routes', kind: 'Route' }, versions },
  });
  await eventually('the CRD is served', () => admin.read(`/apis/${group}/v1/routes`));
  const route = { apiVersion: `${group}/v1`, kind: 'Route', spec: { to: [{ host: 'a', retries: 3 }] } };
  const { path, stored } = await create(`/apis/${group}/v1/routes`, route);

  const { client, row } = await operator(await proxies.observe());
  await client.with({ userAgent: userAgentOf('1.34') }).put(path, { ...stored, spec: { to: [{ host: 'b' }] } });
  t.like(await row(), {
    removed: [{ resource: 'routes', path: 'spec.to[].retries', added: null }],
    verdict: 'needs-crds',
  });
});

test('a client that sends fields newer than its rule says is flagged, and its retired versions are listed', async (t) => {
  const { client, row } = await operator(await proxies.infer());
  const { path, stored } = await createDeployment();
  const old = client.with({ userAgent: userAgentOf('1.15') });
  podOf(stored).hostUsers = true;
  await old.put(path, stored);
  await old.read(path.replace('apps/v1', 'extensions/v1beta1'));
  const { unexpected, ...rest } = await row();
  t.like(
    unexpected.find((field) => field.path === 'spec.template.spec.hostUsers'),
    { added: '1.25' },
  );
  t.like(rest, {
    verdict: 'wrong-rule',
    retiredVersions: [{ apiVersion: 'extensions/v1beta1', resource: 'deployments', count: 1 }],
  });
});

test('--unidentified refuse answers a PUT with the rule to add, and that rule lets it through', async (t) => {
  const proxy = await proxies.refuse();
  const { client, user, requests, row } = await operator(proxy);
  const { path, stored } = await createDeployment();
  const { status, json } = await client.put(path, stored);
  t.is(status, 403);
  t.is((await client.patch(path, { spec: { replicas: 2 } })).status, 200);
  t.deepEqual(await requests(), ['patch']);
  t.like(await row(), { verdict: 'needs-rule', writes: { refused: 1 } });

  const rule = /- \{.*\}$/.exec(json.message)[0].replace('1.N', '1.20');
  const configured = await startProxy(await sharedCluster(), {
    args: ['--unidentified=refuse'],
    config: `clients:\n  ${rule}`,
  });
  t.is((await configured.client({ ...user, userAgent: MANAGER }).put(path, await client.read(path))).status, 200);
});
