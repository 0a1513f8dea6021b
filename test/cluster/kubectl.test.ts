import { randomBytes } from 'node:crypto';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { kubectl } from '../support/agents.ts';
import { createRolledOutDeployment, newerTemplate } from '../support/cluster-workloads.ts';
import { sharedCluster, testNeeding } from '../support/cluster.ts';
import { createEchoPod } from '../support/kubelet-streams.ts';
import { startProxy } from '../support/proxy.ts';
import { eventually, lazily } from '../support/wait.ts';

const test = await testNeeding('kubectl 1.9', 'kubectl 1.15', 'kubectl 1.34');

const proxyOnce = lazily(async () => startProxy(await sharedCluster()));

/** A kubectl in a new namespace. */
async function setUp(version: string, route: 'direct' | 'proxy' = 'proxy') {
  const cluster = await sharedCluster();
  const namespace = await cluster.namespace();
  const target = route === 'proxy' ? await proxyOnce() : cluster;
  return { cluster, namespace, ...kubectl(version, target, { flags: [`--namespace=${namespace}`] }) };
}

function deploymentWith(template: object) {
  const spec = { selector: { matchLabels: { app: 'web' } }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec };
}

// The tests take turns: kubectl gives up on a TLS handshake after 10 s, which many at once can take on a busy machine.
const KUBECTLS = [
  // The audit log tells the two kinds of tunnel apart by their HTTP methods.
  { version: '1.15', tunnel: 'SPDY', tunnelVerb: 'create' },
  { version: '1.34', tunnel: 'WebSocket', tunnelVerb: 'get' },
];

for (const { version, tunnel, tunnelVerb } of KUBECTLS) {
  test.serial(`kubectl ${version} applies, gets, scales, replaces and deletes`, async (t) => {
    const { cluster, namespace, run } = await setUp(version);
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments/web`;
    const stored = async () => (await cluster.admin.read(path)).spec;

    await run(['apply', '--filename=-'], deploymentWith(newerTemplate('app:1')));
    const { template } = await stored();
    t.regex(await run(['get', 'deployments']), /^web +0\/1 /m);

    await run(['scale', 'deployment/web', '--replicas=3']);
    t.is((await stored()).replicas, 3);

    await run(['apply', '--filename=-'], deploymentWith(newerTemplate('app:2')));
    template.spec.containers[0].image = 'app:2';
    t.deepEqual((await stored()).template, template);

    // `replace` sends the user's own document, so what that leaves out is meant, even if this kubectl does not know it.
    delete template.spec.topologySpreadConstraints;
    await run(['replace', '--filename=-'], deploymentWith(template));
    t.deepEqual((await stored()).template, template);

    await run(['delete', 'deployment/web']);
    t.is((await cluster.admin.get(path)).status, 404);
  });

  test.serial(`kubectl ${version} watches`, async (t) => {
    const { cluster, namespace, start } = await setUp(version);
    const watch = await start(['get', 'configmaps', '--watch', '--output=name']);
    for (const name of ['first', 'second']) {
      await cluster.admin.create(`/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name } });
      await watch.until(`${name} is printed`, () => watch.stdout().endsWith(`${name}\n`));
    }
    await watch.stop();
    t.is(watch.stdout(), 'configmap/first\nconfigmap/second\n');
  });

  test.serial(`kubectl ${version} carries bytes both ways in exec and port-forward, over ${tunnel}`, async (t) => {
    const { cluster, namespace, run, start } = await setUp(version);
    await createEchoPod(cluster, namespace);
    const sent = randomBytes(200_000).toString('base64');

    t.true((await run(['exec', '--stdin', 'echo', '--', 'cat'], sent)) === sent);

    const forward = await start(['port-forward', '--address=127.0.0.1', 'echo', ':80']);
    const port = await forward.until('it listens', () => /127\.0\.0\.1:(\d+)/.exec(forward.stdout())?.[1]);
    t.true((await text(connect(Number(port), '127.0.0.1').end(sent))) === sent);
    await forward.stop();

    const events = await cluster.audit({ namespace, name: 'echo' });
    const tunnels = events.filter(({ objectRef }) => ['exec', 'portforward'].includes(objectRef?.subresource ?? ''));
    t.deepEqual([...new Set(tunnels.map(({ verb }) => verb))], [tunnelVerb]);
  });
}

test.serial('kubectl 1.15 undoes a rollout and erases nothing', async (t) => {
  async function undo(route: 'direct' | 'proxy') {
    const { cluster, namespace, run } = await setUp('1.15', route);
    const { apps, replicaSets } = await createRolledOutDeployment(cluster.admin, namespace, ['app:1', 'app:2']);
    await run(['rollout', 'undo', 'deployment/web']);
    const { spec } = await cluster.admin.read(`${apps}/deployments/web`);
    return { wanted: replicaSets[0].spec.template.spec, stored: spec.template.spec };
  }

  const [direct, proxied] = await Promise.all([undo('direct'), undo('proxy')]);
  t.is(direct.stored.containers[0].image, 'app:1');
  t.is(direct.stored.containers[0].startupProbe, undefined);
  t.is(direct.stored.topologySpreadConstraints, undefined);
  t.deepEqual(proxied.stored, proxied.wanted);
});

/** Creates a workload with newer fields, and gives a function that reads its spec. */
async function createWorkload({ cluster, namespace }, kind: 'deployments' | 'replicationcontrollers') {
  const collection = `${kind === 'deployments' ? '/apis/apps/v1' : '/api/v1'}/namespaces/${namespace}/${kind}`;
  const selector = kind === 'deployments' ? { matchLabels: { app: 'web' } } : { app: 'web' };
  const spec = { selector, template: newerTemplate('app:1') };
  const created = await cluster.admin.create(collection, { metadata: { name: 'web' }, spec });
  return { created, read: () => cluster.admin.read(`${collection}/web`) };
}

test.serial('kubectl 1.9 scales with a typed PUT, which erases nothing, and its replace still deletes', async (t) => {
  const direct = await setUp('1.9', 'direct');
  const lost = await createWorkload(direct, 'replicationcontrollers');
  // Directly, kubectl 1.9 cannot parse managedFields.
  const path = `/api/v1/namespaces/${direct.namespace}/replicationcontrollers/web`;
  await direct.cluster.admin.patch(path, { metadata: { managedFields: [{}] } });
  await direct.run(['scale', 'rc/web', '--replicas=3']);
  t.is((await lost.read()).spec.template.spec.containers[0].startupProbe, undefined);

  const proxied = await setUp('1.9');
  const { created, read } = await createWorkload(proxied, 'deployments');
  await proxied.run(['scale', 'deployment/web', '--replicas=3']);
  t.deepEqual((await read()).spec, { ...created.spec, replicas: 3 });

  const { template } = created.spec;
  delete template.spec.containers[0].startupProbe;
  delete template.spec.topologySpreadConstraints;
  template.spec.securityContext = {};
  await proxied.run(['replace', '--validate=false', '--filename=-'], deploymentWith(template));
  t.deepEqual((await read()).spec.template, template);
});

for (const version of ['1.9', '1.15']) {
  test.serial(`kubectl ${version}'s rolling-update erases nothing from the controller, or from its copy`, async (t) => {
    async function begin(route: 'direct' | 'proxy') {
      const context = await setUp(version, route);
      const { admin } = context.cluster;
      const collection = `/api/v1/namespaces/${context.namespace}/replicationcontrollers`;
      await createWorkload(context, 'replicationcontrollers');
      await admin.patch(`${collection}/web`, { metadata: { managedFields: [{}] } });
      // With no controller-manager it never finishes.
      const update = await context.start(['rolling-update', 'web', '--image=app:2']);
      const both = await eventually('there is a copy', async () => {
        const { items } = await admin.read(collection);
        return items.length === 2 && items;
      });
      await update.stop();
      return both.map(({ spec }) => spec.template.spec.containers[0].startupProbe?.tcpSocket.port);
    }
    t.deepEqual(await begin('direct'), [undefined, undefined]);
    t.deepEqual(await begin('proxy'), [80, 80]);
  });
}
