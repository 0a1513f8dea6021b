import type { Endpoint } from '../../scripts/cluster/kubeconfig.ts';
import { sharedCluster } from '../support/cluster.ts';
import { nodeIdentity, POD_IP, startKubelet, startNodeProxy, testWithKubelets } from '../support/kubelet.ts';

const test = await testWithKubelets('kubelet 1.9', 'kubelet 1.15');

const BOTH_ADDRESSES = [{ ip: POD_IP }, { ip: 'fd00:10:244::5' }];

/** Runs a pod on a new node, gives it a second address, and has the kubelet report a restart of its container. */
async function runPod(version: string, route: 'direct' | 'proxy') {
  const cluster = await sharedCluster();
  const { admin } = cluster;
  const [node, namespace] = [await nodeIdentity(cluster), await cluster.namespace()];
  const target: Endpoint = route === 'proxy' ? await startNodeProxy(cluster, node) : cluster;
  const kubelet = await startKubelet(version, target, node);
  const registered = await kubelet.until('the node is ready', async () => {
    const stored = await admin.read(`/api/v1/nodes/${node.name}`);
    return stored.status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True') && stored;
  });

  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const spec = { nodeName: node.name, containers: [{ name: 'app', image: 'app:1' }] };
  await admin.create(pods, { metadata: { name: 'web' }, spec });
  const runningAfter = (restarts: number) =>
    kubelet.until(`the pod runs after ${restarts} restarts`, async () => {
      const { status } = await admin.read(`${pods}/web`);
      const [container] = status.containerStatuses;
      return status.phase === 'Running' && container.state.running && container.restartCount === restarts && status;
    });

  await runningAfter(0);
  await admin.change(`${pods}/web/status`, { status: { podIPs: BOTH_ADDRESSES } });
  kubelet.exitContainers();
  const status = await runningAfter(1);

  const writes = await cluster.audit({ namespace, resource: 'pods', user: `system:node:${node.name}` });
  const events = async () => (await admin.read(`/api/v1/namespaces/${namespace}/events`)).items;
  return { kubelet, registered, status, writes: writes.filter(({ verb }) => verb !== 'get'), events };
}

test('without the proxy, kubelet 1.9 erases the second address of a pod and records no events', async (t) => {
  const { kubelet, status, events } = await runPod('1.9', 'direct');

  t.deepEqual(status.podIPs, [{ ip: POD_IP }]);
  t.regex(kubelet.output(), /selfLink was empty/);
  t.deepEqual(await events(), []);
  await kubelet.stop();
});

for (const version of ['1.9', '1.15']) {
  test(`kubelet ${version} runs a pod under its own certificate, and the pod keeps its second address`, async (t) => {
    const { kubelet, registered, status, writes, events } = await runPod(version, 'proxy');

    t.true(registered.status.nodeInfo.kubeletVersion.startsWith(`v${version}.`));
    t.deepEqual(status.podIPs, BOTH_ADDRESSES);
    t.true(writes.some(({ verb, responseStatus }) => verb === 'patch' && responseStatus?.code === 200));
    await kubelet.until('the start is recorded', async () =>
      (await events()).some(({ reason }) => reason === 'Started'),
    );
    await kubelet.stop();
  });
}
