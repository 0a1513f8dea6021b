import { readFileSync } from 'node:fs';

import { userAgentOf } from '../support/agents.ts';
import { ownCluster, sharedCluster, STRATEGIC_PATCH, succeeded, testNeeding, uniqueName } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';
import { lazily } from '../support/wait.ts';
import { WRITE_STYLES } from '../support/write-styles.ts';

const test = await testNeeding('kube-apiserver 1.16');

const servers = { '1.16': setUp(() => ownCluster({ version: '1.16' })), '1.34': setUp(sharedCluster) };
const ips = (...addresses) => addresses.map((ip) => ({ ip }));

function setUp(start) {
  return lazily(async () => {
    const cluster = await start();
    const [proxy, namespace] = await Promise.all([startProxy(cluster), cluster.namespace()]);
    const userAgent = userAgentOf('1.15', 'kubelet');
    const direct = cluster.admin.with({ userAgent });
    const core = `/api/v1/namespaces/${namespace}`;
    /** The path of a new pod's status. */
    const podWith = async (status) => {
      const name = uniqueName();
      await direct.create(`${core}/pods`, { metadata: { name }, spec: { containers: [{ name: 'c', image: 'i' }] } });
      await cluster.admin.change(`${core}/pods/${name}/status`, { status });
      return `${core}/pods/${name}/status`;
    };
    return { direct, proxy, proxied: proxy.admin.with({ userAgent }), core, podWith };
  });
}

test("on 1.16.4, a kubelet's recorded podIP patch is a 500 directly, and leaves one address through the proxy", async (t) => {
  const { direct, proxy, proxied, podWith } = await servers['1.16']();
  const patch = readFileSync(new URL('../fixtures/captures/kubelet-1.15-patch-pod-ip.json', import.meta.url));
  for (const client of [proxied, proxy.admin.with({ userAgent: userAgentOf('1.14', 'kubelet') })]) {
    const path = await podWith({ podIP: '10.0.0.1', podIPs: ips('10.0.0.1'), message: 'starting' });
    t.is((await direct.patch(path, patch, { contentType: STRATEGIC_PATCH })).status, 500);
    await client.change(path, patch, { contentType: STRATEGIC_PATCH });
    const { podIP, podIPs, message } = (await direct.read(path)).status;
    t.deepEqual({ podIP, podIPs, message }, { podIP: '10.1.0.5', podIPs: ips('10.1.0.5'), message: undefined });
  }
});

for (const [version, singular, stored] of [
  ['1.16', 'podIP', ips('10.0.0.1')],
  ['1.34', 'podIP', ips('10.0.0.1', 'fd00::1')],
  ['1.34', 'hostIP', ips('10.0.0.1', 'fd00::1')],
] as const) {
  const plural = `${singular}s`;
  for (const [style, write] of Object.entries(WRITE_STYLES)) {
    test(`on ${version}, ${plural} follows ${singular} in a ${style}`, async (t) => {
      const { direct, proxied, podWith } = await servers[version]();
      const path = await podWith({ [singular]: '10.0.0.1', [plural]: stored });
      const set = async (value) => {
        const change = { parent: ['status'], values: { [singular]: value, message: uniqueName() }, unknown: [plural] };
        succeeded(await write(proxied, path, change, 15));
        const { status } = await direct.read(path);
        return [status[singular], status[plural]];
      };
      t.deepEqual(await set('10.0.0.1'), ['10.0.0.1', stored]);
      t.deepEqual(await set('10.0.0.2'), ['10.0.0.2', ips('10.0.0.2')]);
      t.deepEqual(await set(null), [undefined, undefined]);
      t.deepEqual(await set('10.0.0.3'), ['10.0.0.3', ips('10.0.0.3')]);
    });
  }
}

test('on 1.34 without the proxy, a cleared podIP is ignored, a changed hostIP refused, and an address lost', async (t) => {
  const { direct, podWith } = await servers['1.34']();
  const both = ips('10.0.0.1', 'fd00::1');
  const path = await podWith({ podIP: '10.0.0.1', podIPs: both, hostIP: '10.0.0.1', hostIPs: both });
  t.is((await direct.change(path, { status: { podIP: null } })).status.podIP, '10.0.0.1');
  t.is((await direct.patch(path, { status: { hostIP: '10.0.0.2' } })).status, 422);
  const put = await WRITE_STYLES['JSON PUT'](direct, path, { parent: ['status'], values: {}, unknown: ['podIPs'] }, 15);
  t.deepEqual(succeeded(put).status.podIPs, ips('10.0.0.1'));
});

test("on 1.16.4, podCIDR can be set once, and a change gets the server's own 422 in place of a 500", async (t) => {
  const { direct, proxied } = await servers['1.16']();
  for (const [style, write] of Object.entries(WRITE_STYLES)) {
    const path = `/api/v1/nodes/${(await direct.create('/api/v1/nodes', { metadata: { name: uniqueName() } })).metadata.name}`;
    const set = (podCIDR) => write(proxied, path, { parent: ['spec'], values: { podCIDR }, unknown: ['podCIDRs'] }, 15);
    t.deepEqual(succeeded(await set('10.1.0.0/24')).spec.podCIDRs, ['10.1.0.0/24'], style);
    t.is(
      (await direct.patch(path, { spec: { podCIDR: '10.2.0.0/24' } }, { contentType: STRATEGIC_PATCH })).status,
      500,
    );
    const { status, json } = await set('10.2.0.0/24');
    t.is(status, 422, style);
    t.regex(json.message, /^Node .* may not change podCIDR/, style);
  }
});

test('a PUT of a dual-stack node is a 422 directly, and keeps both ranges through the proxy', async (t) => {
  const { direct, proxied } = await servers['1.34']();
  const [name, podCIDRs] = [uniqueName(), ['10.1.0.0/24', 'fd00::/64']];
  await direct.create('/api/v1/nodes', { metadata: { name }, spec: { podCIDRs } });
  const path = `/api/v1/nodes/${name}`;
  t.teardown(() => direct.delete(path));
  const change = { parent: ['spec'], values: { unschedulable: true }, unknown: ['podCIDRs'] };
  t.is((await WRITE_STYLES['JSON PUT'](direct, path, change, 15)).status, 422);
  t.like(succeeded(await WRITE_STYLES['JSON PUT'](proxied, path, change, 15)).spec, { podCIDRs, unschedulable: true });
});

test('the server is left to repair clusterIPs', async (t) => {
  const { direct, proxied, core } = await servers['1.34']();
  const values = { type: 'ExternalName', externalName: 'example.com', clusterIP: null };
  const change = { parent: ['spec'], values, unknown: ['clusterIPs', 'ipFamilies', 'ipFamilyPolicy'] };
  for (const [style, write] of Object.entries(WRITE_STYLES)) {
    const name = uniqueName();
    await direct.create(`${core}/services`, { metadata: { name }, spec: { ports: [{ port: 80 }] } });
    const { spec } = succeeded(await write(proxied, `${core}/services/${name}`, change, 15));
    t.like(spec, { type: 'ExternalName', clusterIP: undefined, clusterIPs: undefined }, style);
  }
});
