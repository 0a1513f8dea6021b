import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { kubectl, startControllerManager } from '../support/agents.ts';
import { createRolledOutDeployment, newerTemplate, sidecarTemplate } from '../support/cluster-workloads.ts';
import { ownCluster, testNeeding } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';
import { lazily } from '../support/wait.ts';

const test = await testNeeding('kube-controller-manager 1.15', 'kube-controller-manager 1.21', 'kubectl 1.15');

const OWN_USER = { name: 'system:kube-controller-manager', token: 'controller-manager' };

const setUp = lazily(async () => {
  const cluster = await ownCluster({ users: [OWN_USER] });
  return { cluster, admin: cluster.admin, proxy: await startProxy(cluster) };
});

const STORAGE = { accessModes: ['ReadWriteOnce'], storageClassName: 'fast' };
const ONE_GIB = { storage: '1Gi' };

/** Runs a controller with no proxy until the server has refused its update of the object twice. */
async function refusalWithoutProxy(controller: string, object: { resource: string; name: string }) {
  const { cluster } = await setUp();
  const flags = ['--pvclaimbinder-sync-period=1s'];
  const manager = await startControllerManager('1.15', cluster, { controllers: [controller], flags });
  const refusal = await manager.until('the update is refused again', async () => {
    return (await cluster.audit(object)).filter(({ responseStatus }) => responseStatus?.code === 422)[1];
  });
  await manager.stop();
  return refusal.responseStatus?.message ?? '';
}

test.serial('a ReplicaSet that controller-manager 1.15 scales keeps its template', async (t) => {
  const { cluster, admin, proxy } = await setUp();

  async function scaleThrough(target) {
    const { apps, replicaSets } = await createRolledOutDeployment(admin, await cluster.namespace(), ['app:1']);
    const manager = await startControllerManager('1.15', target, { controllers: ['deployment'] });
    await admin.change(`${apps}/deployments/web`, { spec: { replicas: 3 } });
    await manager.until('the Deployment is handled', async () => {
      const { metadata, status } = await admin.read(`${apps}/deployments/web`);
      return status.observedGeneration === metadata.generation;
    });
    await manager.stop();
    return { before: replicaSets[0], after: (await admin.read(`${apps}/replicasets`)).items };
  }

  const direct = await scaleThrough(cluster);
  const damaged = direct.after.find(({ metadata }) => metadata.name === 'web-1').spec.template.spec;
  t.is(damaged.topologySpreadConstraints, undefined);
  t.is(damaged.securityContext.seccompProfile, undefined);
  t.is(damaged.containers[0].startupProbe, undefined);

  const { before, after } = await scaleThrough(proxy);
  t.is(after.length, 1);
  t.deepEqual(after[0].spec, { ...before.spec, replicas: 3 });
});

const passing = lazily(async () => startProxy((await setUp()).cluster, { args: ['--unidentified', 'pass'] }));

for (const version of ['1.15', '1.21']) {
  test.serial(`controller-manager ${version} under the name manager keeps appArmorProfile, with no rule`, async (t) => {
    const { cluster, admin, proxy } = await setUp();
    const securityContext = { appArmorProfile: { type: 'RuntimeDefault' } };

    async function scaleThrough(target) {
      const { apps } = await createRolledOutDeployment(admin, await cluster.namespace(), ['app:1']);
      const change = { spec: { template: { spec: { securityContext } } } };
      await admin.change(`${apps}/replicasets/web-1`, change);
      await admin.change(`${apps}/deployments/web`, { spec: { ...change.spec, replicas: 3 } });
      const manager = await startControllerManager(version, target, { controllers: ['deployment'], name: 'manager' });
      const { spec } = await manager.until('the ReplicaSet is scaled', async () => {
        const replicaSet = await admin.read(`${apps}/replicasets/web-1`);
        return replicaSet.spec.replicas === 3 && replicaSet;
      });
      await manager.stop();
      return spec.template.spec.securityContext;
    }

    t.like(await scaleThrough(proxy), securityContext);
    const rewrite = proxy
      .logs()
      .find(({ client, verb, kept }) => client?.startsWith(`manager/v${version}`) && verb === 'update' && kept?.length);
    t.true(rewrite.inferred.endsWith(version), rewrite.inferred);
    t.is((await scaleThrough(await passing())).appArmorProfile, undefined);
  });
}

test('controller-manager 1.15 lets a claim with volumeAttributesClassName be deleted', async (t) => {
  const { cluster, admin, proxy } = await setUp();
  const claims = `/api/v1/namespaces/${await cluster.namespace()}/persistentvolumeclaims`;
  const spec = {
    ...STORAGE,
    storageClassName: 'slow',
    resources: { requests: ONE_GIB },
    volumeAttributesClassName: 'gold',
  };
  await admin.create(claims, { metadata: { name: 'doomed' }, spec });
  await admin.delete(`${claims}/doomed`);

  t.regex(await refusalWithoutProxy('pvc-protection', { resource: 'persistentvolumeclaims', name: 'doomed' }), /spec/);
  t.deepEqual((await admin.read(`${claims}/doomed`)).metadata.finalizers, ['kubernetes.io/pvc-protection']);

  const manager = await startControllerManager('1.15', proxy, { controllers: ['pvc-protection'] });
  await manager.until('the claim is gone', async () => (await admin.get(`${claims}/doomed`)).status === 404);
  await manager.stop();
});

test('controller-manager 1.15 binds a volume with nodeExpandSecretRef', async (t) => {
  const { cluster, admin, proxy } = await setUp();
  const namespace = await cluster.namespace();
  const claims = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
  const csi = {
    driver: 'disk.example.com',
    volumeHandle: 'disk-1',
    nodeExpandSecretRef: { namespace, name: 'expand' },
  };
  const volume = { metadata: { name: 'disk' }, spec: { ...STORAGE, capacity: ONE_GIB, csi } };
  await admin.create('/api/v1/persistentvolumes', volume);
  await admin.create(claims, { metadata: { name: 'data' }, spec: { ...STORAGE, resources: { requests: ONE_GIB } } });

  t.regex(
    await refusalWithoutProxy('persistentvolume-binder', { resource: 'persistentvolumes', name: 'disk' }),
    /immutable/,
  );
  t.is((await admin.read(`${claims}/data`)).status.phase, 'Pending');

  const manager = await startControllerManager('1.15', proxy, { controllers: ['persistentvolume-binder'] });
  await manager.until('the claim is bound', async () => (await admin.read(`${claims}/data`)).status.phase === 'Bound');
  await manager.stop();
  const bound = await admin.read('/api/v1/persistentvolumes/disk');
  t.is(bound.spec.claimRef.name, 'data');
  t.deepEqual(bound.spec.csi, csi);
});

const WORKLOAD_CONTROLLERS = ['cronjob', 'daemonset', 'deployment', 'job', 'replicaset', 'statefulset'];
const minutesAgo = (minutes: number) => new Date(Date.now() - minutes * 60_000);
const hourlyAt = (time: Date) => `${time.getUTCMinutes()} * * * *`;
const conditionsOf = (job) => job.status.conditions?.map(({ type }) => type);
const workload = (name: string, spec: object = {}, template = sidecarTemplate(name)) => ({
  metadata: { name },
  spec: { selector: { matchLabels: { app: name } }, template, ...spec },
});

const NEWER_CLAIM = {
  volumeAttributesClassName: 'gold',
  dataSourceRef: { apiGroup: 'example.com', kind: 'Backup', name: 'monday' },
};
const statefulSet = (name: string, template = sidecarTemplate(name)) => {
  const spec = { ...STORAGE, storageClassName: 'unprovided', resources: { requests: ONE_GIB }, ...NEWER_CLAIM };
  return workload(
    name,
    { serviceName: name, volumeClaimTemplates: [{ metadata: { name: 'my-data' }, spec }] },
    template,
  );
};
const READY = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };

/** A namespace, and a stand-in for the kubelet in it. */
async function workloadNamespace() {
  const { cluster, admin } = await setUp();
  const namespace = await cluster.namespace();
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const podsOf = async (app: string) => (await admin.read(`${pods}?labelSelector=app=${app}`)).items;
  const report = (pod, status: object) => admin.change(`${pods}/${pod.metadata.name}/status`, { status });
  const [apps, batch] = ['apps', 'batch'].map((group) => `/apis/${group}/v1/namespaces/${namespace}`);
  return { namespace, core: `/api/v1/namespaces/${namespace}`, apps, batch, podsOf, report };
}

// A controller acts in every namespace, so these run one at a time.
test.serial('without the proxy, controller-manager 1.21 finishes no Job and copies no newer field', async (t) => {
  const { cluster, admin } = await setUp();
  const { core, apps, batch, podsOf, report } = await workloadNamespace();
  const { initContainers } = sidecarTemplate('').spec;
  const template = sidecarTemplate('stuck', { restartPolicy: 'Never', containers: [{ name: 'app', image: 'app:1' }] });
  await admin.create(`${batch}/jobs`, { metadata: { name: 'stuck' }, spec: { template } });
  await admin.create(`${apps}/deployments`, workload('stuck-web'));
  await admin.create(`${apps}/statefulsets`, statefulSet('stuck-db'));
  const manager = await startControllerManager('1.21', cluster, { controllers: ['deployment', 'job', 'statefulset'] });

  const claim = await manager.until('it has a claim', () =>
    admin.read(`${core}/persistentvolumeclaims/my-data-stuck-db-0`),
  );
  t.like(claim.spec, { volumeAttributesClassName: undefined, dataSourceRef: undefined });
  const [revision] = (await admin.read(`${apps}/controllerrevisions`)).items;
  t.like(revision.data.spec.template.spec.initContainers, [{ name: 'mesh', restartPolicy: undefined }]);

  const pod = await manager.until('the Job has a pod', async () => (await podsOf('stuck'))[0]);
  t.like(pod.spec.initContainers, [{ ...initContainers[0], restartPolicy: undefined }]);
  await report(pod, { phase: 'Succeeded' });
  for (const refusal of [/without the SuccessCriteriaMet=true condition/, /must specify a handler type/]) {
    await manager.until(`it logs ${refusal}`, () => refusal.test(manager.output()));
  }
  await manager.stop();
});

for (const version of ['1.15', '1.21']) {
  test.serial(`controller-manager ${version} finishes Jobs, and makes pods from whole templates`, async (t) => {
    const { admin, proxy } = await setUp();
    const { namespace, core, apps, batch, podsOf, report } = await workloadNamespace();
    const logged = (key: string) => proxy.logs().filter((line) => line[key] && line.object.includes(namespace));
    const jobSpec = (app: string) => ({ backoffLimit: 0, template: sidecarTemplate(app, { restartPolicy: 'Never' }) });
    const node = await admin.create('/api/v1/nodes', { metadata: { name: `node-${version}` } });
    await admin.change(`/api/v1/nodes/${node.metadata.name}`, { spec: { taints: null } });
    await admin.create(`${apps}/deployments`, workload('web'));
    await admin.create(`${apps}/daemonsets`, workload('agent'));
    await admin.create(`${apps}/statefulsets`, statefulSet('db'));
    for (const name of ['good', 'bad'])
      await admin.create(`${batch}/jobs`, { metadata: { name }, spec: jobSpec(name) });
    // Its first run is overdue, so nothing waits for the clock.
    const cron = {
      schedule: hourlyAt(minutesAgo(4)),
      concurrencyPolicy: 'Forbid',
      jobTemplate: { spec: jobSpec('cron') },
    };
    await admin.create(`${batch}/cronjobs`, { metadata: { name: 'cron' }, spec: cron });
    await admin.change(`${batch}/cronjobs/cron/status`, { status: { lastScheduleTime: minutesAgo(10) } });

    const manager = await startControllerManager(version, proxy, { controllers: WORKLOAD_CONTROLLERS });
    async function wholePod(app: string, isWanted = (_pod) => true) {
      const pod = await manager.until(`${app} has a pod`, async () => (await podsOf(app)).find(isWanted));
      t.like(pod.spec, {
        initContainers: [{ restartPolicy: 'Always' }],
        containers: [{ readinessProbe: { grpc: { port: 9000 } } }],
      });
      return pod;
    }
    const outcomeOf = (name: string) =>
      manager.until(`${name} has finished`, async () => conditionsOf(await admin.read(`${batch}/jobs/${name}`)));

    const firstRun = await wholePod('cron');
    await admin.change(`${batch}/cronjobs/cron`, { spec: { schedule: hourlyAt(minutesAgo(2)) } });
    await report(firstRun, { phase: 'Succeeded' });
    await report(await wholePod('good'), { phase: 'Succeeded' });
    await report(await wholePod('bad'), { phase: 'Failed' });
    t.deepEqual(await outcomeOf('good'), ['SuccessCriteriaMet', 'Complete']);
    t.deepEqual(await outcomeOf('bad'), ['FailureTarget', 'Failed']);
    await wholePod('agent');
    await wholePod('db');

    t.like((await admin.read(`${core}/persistentvolumeclaims/my-data-db-0`)).spec, NEWER_CLAIM);
    const revisions = () => logged('dropped').filter(({ object }) => object.endsWith('/controllerrevisions'));
    await manager.until('both revisions are reported', () => revisions().length >= 2);
    for (const { dropped } of revisions()) {
      t.deepEqual(dropped, [
        'data.spec.template.spec.initContainers[0].restartPolicy',
        'data.spec.template.spec.containers[0].readinessProbe.grpc',
      ]);
    }

    await report(await wholePod('web'), READY);
    const next = sidecarTemplate('web');
    next.spec.containers[0].image = 'app:2';
    await admin.change(`${apps}/deployments/web`, { spec: { template: next } });
    await report(await wholePod('web', ({ spec }) => spec.containers[0].image === 'app:2'), READY);
    await manager.until('the first pod is gone', async () => (await podsOf('web')).length === 1);

    t.deepEqual(logged('ignored'), []);
    await admin.change(`${apps}/deployments/web`, { spec: { template: { spec: { hostUsers: false } } } });
    const { ignored } = await manager.until('the unseen edit is reported', () => logged('ignored')[0]);
    t.deepEqual(ignored, ['spec.template.spec.hostUsers']);

    await wholePod('cron', ({ metadata }) => metadata.uid !== firstRun.metadata.uid);
    await manager.stop();
    t.is((await admin.read(`${apps}/replicasets`)).items.length, 2);
    t.is((await admin.read(`${apps}/controllerrevisions`)).items.length, 2);
    for (const path of ['deployments/web', 'daemonsets/agent', 'statefulsets/db']) {
      t.falsy((await admin.read(`${apps}/${path}`)).status.collisionCount, path);
    }
    t.deepEqual(
      proxy.logs().filter(({ msg }) => /unchecked|guessed|refused/.test(msg)),
      [],
    );
  });
}

for (const version of ['1.15', '1.21']) {
  test.serial(`controller-manager ${version} under the name manager makes pods from whole templates`, async (t) => {
    const { admin, proxy } = await setUp();
    const { namespace, apps, podsOf } = await workloadNamespace();
    await admin.create(`${apps}/deployments`, workload('web'));
    await admin.create(`${apps}/statefulsets`, statefulSet('db'));
    const controllers = ['deployment', 'replicaset', 'statefulset'];
    const manager = await startControllerManager(version, proxy, { controllers, name: 'manager' });
    for (const app of ['web', 'db']) {
      const pod = await manager.until(`${app} has a pod`, async () => (await podsOf(app))[0]);
      t.like(pod.spec, sidecarTemplate(app).spec);
    }
    const line = (isWanted) =>
      manager.until('it is logged', () =>
        proxy.logs().find((each) => each.object?.includes(namespace) && isWanted(each)),
      );
    // 1.23 added `grpc`, and these bodies fit releases up to 1.24.
    t.like(await line(({ guessed, object }) => guessed && object.endsWith('/pods')), {
      guessed: ['spec.containers[0].readinessProbe.grpc'],
    });
    await line(({ dropped }) => dropped?.includes('data.spec.template.spec.initContainers[0].restartPolicy'));
    await line(({ msg }) => /any claim .* may lack .*spec.dataSourceRef/.test(msg));
    await manager.stop();
    t.is((await admin.read(`${apps}/replicasets`)).items.length, 1);
    t.is((await admin.read(`${apps}/controllerrevisions`)).items.length, 1);
  });
}

test.serial("kubectl 1.15's rolling-update keeps newer fields through both of its copies", async (t) => {
  const { admin, proxy } = await setUp();
  const { namespace, core, podsOf, report } = await workloadNamespace();
  const spec = { selector: { app: 'web' }, template: newerTemplate('app:1') };
  const before = await admin.create(`${core}/replicationcontrollers`, { metadata: { name: 'web' }, spec });
  const controllers = ['replicationcontroller', 'garbagecollector'];
  const manager = await startControllerManager('1.21', proxy, { controllers });
  const { start } = kubectl('1.15', proxy, { flags: [`--namespace=${namespace}`] });
  const update = await start(['rolling-update', 'web', '--image=app:2', '--update-period=1ms', '--poll-interval=50ms']);

  const after = await manager.until('the copy has taken the name', async () => {
    for (const pod of await podsOf('web')) if (pod.status.phase === 'Pending') await report(pod, READY);
    const stored = await admin.read(`${core}/replicationcontrollers/web`);
    return stored.metadata.uid !== before.metadata.uid && stored;
  });
  t.is(await update.exited, 0);
  await manager.stop();
  before.spec.template.spec.containers[0].image = 'app:2';
  t.deepEqual(after.spec.template.spec, before.spec.template.spec);
});

test.serial('controller-manager 1.15 leads by the Lease if told to, and by Endpoints only once allowed', async (t) => {
  const { admin, proxy } = await setUp();
  const lease = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager';
  const lock = '/api/v1/namespaces/kube-system/endpoints/kube-controller-manager';
  const warnings = () => proxy.logs().filter(({ msg }) => msg.includes('can both lead'));
  const start = (...flags: string[]) =>
    startControllerManager('1.15', proxy, {
      controllers: ['ttl'],
      credentials: OWN_USER,
      leaderElect: true,
      flags: ['--leader-elect-retry-period=200ms', ...flags],
    });

  const byLease = await start('--leader-elect-resource-lock=leases');
  const holder = await byLease.until('it holds the Lease', async () => (await admin.read(lease)).spec.holderIdentity);
  t.deepEqual(warnings(), []);

  const byEndpoints = await start();
  await byEndpoints.until('it is refused', () =>
    /endpoints "kube-controller-manager" is forbidden/.test(byEndpoints.output()),
  );
  for (const document of parseAllDocuments(readFileSync('deploy/endpoints-locks/rbac.yaml', 'utf8'))) {
    const object = document.toJS();
    await admin.create(`/apis/${object.apiVersion}/namespaces/kube-system/${object.kind.toLowerCase()}s`, object);
  }
  await byEndpoints.until('it has renewed its lock', async () => {
    const record = JSON.parse(
      (await admin.read(lock)).metadata.annotations['control-plane.alpha.kubernetes.io/leader'],
    );
    return record.renewTime !== record.acquireTime;
  });
  t.is((await admin.read(lease)).spec.holderIdentity, holder, 'both lead, as the warning says');
  t.deepEqual(
    warnings().map((line) => line.lock),
    [lock],
  );
  await Promise.all([byLease.stop(), byEndpoints.stop()]);
});
