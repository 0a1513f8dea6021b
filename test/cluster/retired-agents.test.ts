/** Real old agents on a current server: each fails on its own, and works through the proxy. */
import { kubectl, startControllerManager, startScheduler } from '../support/agents.ts';
import { ownCluster, succeeded, testNeeding, uniqueName } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';
import { selector, template } from '../support/retired-samples.ts';
import { lazily } from '../support/wait.ts';

const test = await testNeeding(
  'kube-controller-manager 1.9',
  'kube-controller-manager 1.34',
  'kube-scheduler 1.15',
  'kubectl 1.9',
  'kubectl 1.15',
);

const running = lazily(async () => {
  const cluster = await ownCluster({ audit: false });
  return { cluster, proxy: await startProxy(cluster) };
});

async function setUp() {
  const { cluster, proxy } = await running();
  const { admin } = cluster;
  const namespace = await cluster.namespace();
  const core = `/api/v1/namespaces/${namespace}`;
  const apps = `/apis/apps/v1/namespaces/${namespace}`;
  const pods = async (): Promise<any[]> => (await admin.read(`${core}/pods`)).items;
  return { cluster, proxy, admin, namespace, core, apps, pods };
}

const readyNode = lazily(async () => {
  const { cluster } = await running();
  const room = { cpu: '4', memory: '4Gi', pods: '100' };
  const status = { capacity: room, allocatable: room, conditions: [{ type: 'Ready', status: 'True' }] };
  const { metadata } = await cluster.admin.create('/api/v1/nodes', { metadata: { name: uniqueName('node') }, status });
  // Admission taints a new node as not ready, and no controller is here to take that off.
  await cluster.admin.change(`/api/v1/nodes/${metadata.name}`, { spec: { taints: null } });
  return metadata.name;
});

test.serial('scheduler 1.15 binds a pod', async (t) => {
  const { cluster, proxy, admin, core, pods } = await setUp();
  const node = await readyNode();
  await admin.create(`${core}/pods`, { metadata: { name: 'web' }, spec: template.spec });
  const boundTo = async () => (await pods())[0].spec.nodeName;

  const alone = await startScheduler('1.15', cluster);
  const failures = () => alone.stderr().split('Failed to list *v1beta1.PodDisruptionBudget').length - 1;
  await alone.until('the scheduler has failed twice', () => failures() >= 2);
  t.is(await boundTo(), undefined);
  await alone.stop();

  const scheduler = await startScheduler('1.15', proxy);
  t.teardown(() => scheduler.stop());
  t.is(await scheduler.until('the pod is bound', boundTo), node);
});

test.serial(
  'controller-manager 1.9 rolls out a Deployment, and a current garbage collector removes its pods',
  async (t) => {
    const { cluster, proxy, admin, core, apps, pods } = await setUp();
    const controllers = ['deployment', 'replicaset'];
    await admin.create(`${apps}/deployments`, { metadata: { name: 'web' }, spec: { replicas: 2, selector, template } });

    const alone = await startControllerManager('1.9', cluster, { controllers });
    await alone.until('both controllers are skipped', () =>
      controllers.every((name) => alone.stderr().includes(`Skipping "${name}"`)),
    );
    t.deepEqual(await pods(), []);
    await alone.stop();

    const old = await startControllerManager('1.9', proxy, { controllers });
    const current = await startControllerManager('1.34', cluster, { controllers: ['garbagecollector'] });
    t.teardown(() => Promise.all([old.stop(), current.stop()]));
    const rolledOut = (image: string) =>
      old.until(`both pods run ${image}`, async () => {
        const all = await pods();
        // What a kubelet would report.
        const ready = { status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] } };
        for (const pod of all) await admin.patch(`${core}/pods/${pod.metadata.name}/status`, ready);
        const { status } = await admin.read(`${apps}/deployments/web`);
        const images = all.map((pod) => pod.spec.containers[0].image);
        return images.join() === `${image},${image}` && status.replicas === 2 && status.availableReplicas === 2;
      });
    await rolledOut('web:1');
    await admin.change(`${apps}/deployments/web`, {
      spec: { template: { spec: { containers: [{ name: 'web', image: 'web:2' }] } } },
    });
    await rolledOut('web:2');

    const replicaSets = async () => (await admin.read(`${apps}/replicasets`)).items;
    const owners = [...(await replicaSets()), ...(await pods())].map(
      ({ metadata }) => metadata.ownerReferences[0].apiVersion,
    );
    t.deepEqual(owners, ['apps/v1', 'apps/v1', 'apps/v1', 'apps/v1']);
    succeeded(await admin.delete(`${apps}/deployments/web`));
    await current.until(
      'the pods are collected',
      async () => (await pods()).length + (await replicaSets()).length === 0,
    );
  },
);

test.serial(
  'controller-manager 1.9 runs a DaemonSet and a StatefulSet, and its own garbage collector and quotas',
  async (t) => {
    const { proxy, admin, core, apps, pods } = await setUp();
    await readyNode();
    await admin.create(`${apps}/daemonsets`, { metadata: { name: 'agent' }, spec: { selector, template } });
    const labels = { app: 'db' };
    const spec = {
      serviceName: 'db',
      selector: { matchLabels: labels },
      template: { ...template, metadata: { labels } },
    };
    await admin.create(`${apps}/statefulsets`, { metadata: { name: 'db' }, spec });
    const controllers = ['daemonset', 'statefulset', 'garbagecollector', 'resourcequota'];
    const old = await startControllerManager('1.9', proxy, { controllers });
    t.teardown(() => old.stop());

    await old.until('both have a pod and say so', async () => {
      const [agent, db] = [await admin.read(`${apps}/daemonsets/agent`), await admin.read(`${apps}/statefulsets/db`)];
      return agent.status.currentNumberScheduled === 1 && db.status.replicas === 1;
    });
    const owners = (await pods()).map(({ metadata }) => metadata.ownerReferences[0]);
    t.deepEqual(
      owners.map(({ apiVersion, kind }) => `${apiVersion} ${kind}`),
      ['apps/v1 DaemonSet', 'apps/v1 StatefulSet'],
    );
    await admin.create(`${core}/resourcequotas`, { metadata: { name: 'pods' }, spec: { hard: { pods: '9' } } });
    await old.until(
      'the quota is counted',
      async () => (await admin.read(`${core}/resourcequotas/pods`)).status.used.pods === '2',
    );

    for (const owner of ['daemonsets/agent', 'statefulsets/db']) succeeded(await admin.delete(`${apps}/${owner}`));
    // With no kubelet, a pod that is on a node never gets further than this.
    await old.until('the pods are collected', async () =>
      (await pods()).every(({ metadata }) => metadata.deletionTimestamp),
    );
  },
);

function manifests(image: string, servicePort: number | string) {
  const type = (kind: string) => ({ apiVersion: 'extensions/v1beta1', kind, metadata: { name: 'web' } });
  const paths = [{ path: '/', backend: { serviceName: 'web', servicePort } }];
  return [
    { ...type('Deployment'), spec: { template: { ...template, spec: { containers: [{ name: 'web', image }] } } } },
    { ...type('Ingress'), spec: { rules: [{ host: 'example.com', http: { paths } }] } },
  ]
    .map((manifest) => JSON.stringify(manifest))
    .join('\n');
}

test.serial(
  'kubectl 1.15 applies, gets, scales and deletes an extensions/v1beta1 Deployment and Ingress',
  async (t) => {
    const { cluster, proxy, admin, namespace, apps } = await setUp();
    const flags = [`--namespace=${namespace}`];
    const alone = await kubectl('1.15', cluster, { flags }).attempt(['apply', '-f-'], manifests('web:1', 80));
    t.regex(alone.stderr, /no matches for kind "Ingress" in version "extensions\/v1beta1"/);

    const { run } = kubectl('1.15', proxy, { flags });
    await run(['apply', '-f-'], manifests('web:1', 80));
    await run(['apply', '-f-'], manifests('web:2', 'http'));
    await run(['scale', 'deployments.extensions/web', '--replicas=3']);
    const ingress = `/apis/networking.k8s.io/v1/namespaces/${namespace}/ingresses/web`;
    t.deepEqual((await admin.read(ingress)).spec.rules[0].http.paths, [
      { path: '/', pathType: 'ImplementationSpecific', backend: { service: { name: 'web', port: { name: 'http' } } } },
    ]);
    const { spec } = await admin.read(`${apps}/deployments/web`);
    t.like(spec, {
      replicas: 3,
      selector,
      strategy: { rollingUpdate: { maxSurge: 1 } },
      template: { spec: { containers: [{ image: 'web:2' }] } },
    });

    const { items } = JSON.parse(await run(['get', '-f-', '-ojson'], manifests('web:2', 'http')));
    t.like(items, [
      { apiVersion: 'extensions/v1beta1' },
      { spec: { rules: [{ http: { paths: [{ backend: { servicePort: 'http' } }] } }] } },
    ]);
    t.regex(await run(['get', 'ingresses.extensions']), /web .*example\.com/);
    t.regex(await run(['describe', 'ingresses.extensions', 'web']), /web:http/);
    t.is(await run(['get', 'all', '-oname']), 'deployment.apps/web\n');

    await run(['delete', '-f-'], manifests('web:2', 'http'));
    for (const path of [ingress, `${apps}/deployments/web`]) t.is((await admin.get(path)).status, 404);
  },
);

test.serial('kubectl 1.9 creates and reads kinds whose present versions it never had', async (t) => {
  const { cluster, proxy, admin, namespace, apps } = await setUp();
  const flags = [`--namespace=${namespace}`];
  const create = ['create', '-f-'];
  // Alone, it would already fail to fetch OpenAPI, from a path that the server no longer has.
  const alone = kubectl('1.9', cluster, { flags });
  t.regex((await alone.attempt([...create, '--validate=false'], manifests('web:1', 80))).stderr, /no matches for/);

  const { run } = kubectl('1.9', proxy, { flags });
  await run(create, manifests('web:1', 80));
  t.deepEqual((await admin.read(`${apps}/deployments/web`)).spec.selector, selector);
  t.regex(await run(['get', 'ingresses.extensions']), /web +example\.com/);
  await run(['create', 'pdb', 'web', '--selector=app=web', '--min-available=1']);
  t.regex(await run(['describe', 'pdb', 'web']), /Selector:\s+app=web/);
});
