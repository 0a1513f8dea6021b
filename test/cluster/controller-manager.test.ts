import { startControllerManager } from '../support/agents.ts';
import { createRolledOutDeployment } from '../support/cluster-workloads.ts';
import { ownCluster, testNeeding } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';
import { lazily } from '../support/wait.ts';

const test = await testNeeding('kube-controller-manager 1.15', 'kube-controller-manager 1.21');

const setUp = lazily(async () => {
  const cluster = await ownCluster();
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
    const ranges = proxy.logs().filter(({ client }) => client?.startsWith(`manager/v${version}`));
    t.true(ranges.some(({ inferred }) => inferred === (version === '1.15' ? '1.14 to 1.15' : '1.16 to 1.21')));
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
