import { sharedCluster } from '../support/cluster.ts';
import { nodeIdentity, startKubelet, startNodeProxy, testWithKubelets } from '../support/kubelet.ts';

const test = await testWithKubelets('kubelet 1.15');

async function runKubelet(route: 'direct' | 'proxy') {
  const cluster = await sharedCluster();
  const node = await nodeIdentity(cluster);
  const target = route === 'proxy' ? await startNodeProxy(cluster, node) : cluster;
  const kubelet = await startKubelet('1.15', target, node, ['--rotate-server-certificates']);
  const lease = () => cluster.admin.get(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${node.name}`);
  const signingRequest = async () => {
    const { items } = await cluster.admin.read('/apis/certificates.k8s.io/v1/certificatesigningrequests');
    return items.find(({ spec }) => spec.username === `system:node:${node.name}`);
  };
  return { kubelet, node, lease, signingRequest };
}

test('without the proxy, kubelet 1.15 gets no lease', async (t) => {
  const { kubelet, lease } = await runKubelet('direct');
  t.teardown(() => kubelet.stop());
  await kubelet.until('it has tried', () =>
    /failed to ensure node lease exists.*could not find/.test(kubelet.output()),
  );
  t.is((await lease()).status, 404);
});

test('kubelet 1.15 renews its lease, and asks the right signer for a serving certificate', async (t) => {
  const { kubelet, node, lease, signingRequest } = await runKubelet('proxy');
  t.teardown(() => kubelet.stop());
  const first = await kubelet.until('the lease exists', async () => (await lease()).json.spec?.renewTime);
  t.is(
    (await kubelet.until('a certificate is requested', signingRequest)).spec.signerName,
    'kubernetes.io/kubelet-serving',
  );
  await kubelet.until('the lease is renewed', async () => (await lease()).json.spec.renewTime > first);
  t.is((await lease()).json.spec.holderIdentity, node.name);
  t.notRegex(kubelet.output(), /Failed to list \*v1beta1\./);
});
