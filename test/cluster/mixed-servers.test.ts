import { userAgentOf } from '../support/agents.ts';
import { Client, ownCluster, testNeeding } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';

const test = await testNeeding('kube-apiserver 1.25');
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

// 1.25 could not read the flow schemas that 1.34 stores, and would stop being ready.
const NO_FLOW_CONTROL = ['--enable-priority-and-fairness=false', '--runtime-config=api/beta=false'];

test('with a 1.25 and a 1.34 server on one etcd, a field that only 1.34 knows survives a PUT', async (t) => {
  const older = await ownCluster({ version: '1.25', audit: false, flags: NO_FLOW_CONTROL });
  const newer = await older.startPeer('1.34');
  const current = new Client(newer, older.adminUser);
  const proxy = await startProxy(older, { args: [`--upstream=${older.url}`, `--upstream=${newer.url}`] });
  const oldClient = { ...older.adminUser, userAgent: userAgentOf('1.22') };

  /** Scales a new Deployment as a 1.22 client would, and gives what is stored. */
  async function scaledBy(client: Client, name: string) {
    const pod = {
      containers: [{ name: 'app', image: 'app' }],
      securityContext: { supplementalGroupsPolicy: 'Strict' },
    };
    const spec = { selector: { matchLabels: { name } }, template: { metadata: { labels: { name } }, spec: pod } };
    await current.create(DEPLOYMENTS, { metadata: { name }, spec });
    const read = await client.read(`${DEPLOYMENTS}/${name}`);
    delete read.spec.template.spec.securityContext.supplementalGroupsPolicy;
    t.is((await client.put(`${DEPLOYMENTS}/${name}`, { ...read, spec: { ...read.spec, replicas: 2 } })).status, 200);
    const stored = (await current.read(`${DEPLOYMENTS}/${name}`)).spec;
    return [stored.replicas, stored.template.spec.securityContext.supplementalGroupsPolicy];
  }

  t.deepEqual(await scaledBy(proxy.client(oldClient), 'proxied'), [2, 'Strict']);
  t.deepEqual(await scaledBy(older.client(oldClient), 'direct'), [2, undefined]);

  // The older server erases the field even from a write that carries it, so no restore could have saved it there.
  const whole = await current.read(`${DEPLOYMENTS}/proxied`);
  await older.admin.put(`${DEPLOYMENTS}/proxied`, { ...whole, spec: { ...whole.spec, replicas: 3 } });
  t.deepEqual((await current.read(`${DEPLOYMENTS}/proxied`)).spec.template.spec.securityContext, {});

  t.is((await older.admin.get('/readyz')).status, 200, 'the first server was passed over for its release alone');
  t.false(proxy.logs().some(({ msg }) => /^the API server is (?!up)/.test(msg)));
});
