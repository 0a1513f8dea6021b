/**
 * Real kubelets, with a stand-in container runtime. A kubelet changes sysctls, cgroups and iptables, so each runs in
 * namespaces of its own, whose only way out is a relay to the one port that it is pointed at.
 */
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { findBinary, minorOf } from '../../scripts/cluster/binaries.ts';
import type { Binary } from '../../scripts/cluster/binaries.ts';
import { writeKubeconfig } from '../../scripts/cluster/kubeconfig.ts';
import type { Credentials, Endpoint } from '../../scripts/cluster/kubeconfig.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { stopAtEnd, temporaryDirectory } from './cluster-teardown.ts';
import { skippingTest, testNeeding, uniqueName } from './cluster.ts';
import type { Cluster } from './cluster.ts';
import { standInRuntime } from './cri.ts';
import { relayTo } from './kubelet-relay.ts';
import { startProxy } from './proxy.ts';

export { POD_IP } from './cri.ts';

const NAMESPACES = ['--user', '--map-root-user', '--net', '--mount', '--uts', '--ipc', '--pid', '--mount-proc'];
const SANDBOX = fileURLToPath(new URL('kubelet-sandbox.ts', import.meta.url));

export interface NodeIdentity {
  name: string;
  credentials: Credentials;
}

/** `testNeeding`, which also skips where a kubelet cannot be confined. */
export async function testWithKubelets(...binaries: Binary[]) {
  const probe = inSandbox([temporaryDirectory(), '0']);
  if ((await probe.exited) === 0) return testNeeding(...binaries);
  const cause = /^(?:unshare|mount|ip|sh|Error): .*/m.exec(probe.stderr())?.[0] ?? 'unknown cause';
  return skippingTest(`cannot make namespaces for a kubelet: ${cause}`);
}

/** A new node name, and the certificate that the Node authorizer knows it by. */
export async function nodeIdentity(cluster: Cluster): Promise<NodeIdentity> {
  const name = uniqueName('node');
  return { name, credentials: await cluster.certificate(`system:node:${name}`, ['system:nodes']) };
}

/** The proxy as it runs on a node: with the kubelet's own certificate and no other right. */
export function startNodeProxy(cluster: Cluster, { credentials }: NodeIdentity) {
  return startProxy(cluster, { credentials, args: ['--identity=own', `--client-ca-file=${cluster.file('ca.crt')}`] });
}

export async function startKubelet(version: string, target: Endpoint, node: NodeIdentity, flags: string[] = []) {
  const directory = temporaryDirectory();
  const { port } = new URL(target.url);
  const runtime = standInRuntime();
  const relay = relayTo({ host: '127.0.0.1', port: Number(port) });
  for (const server of [runtime.server.listen(`${directory}/cri.sock`), relay.listen(`${directory}/api.sock`)]) {
    stopAtEnd({ stop: () => server.close() });
    if (!server.listening) await once(server, 'listening');
  }

  const kubelet = inSandbox([
    directory,
    port,
    await findBinary(`kubelet ${version}`),
    `--kubeconfig=${writeKubeconfig(`${directory}/kubeconfig`, target, node.credentials)}`,
    `--hostname-override=${node.name}`,
    '--container-runtime=remote',
    `--container-runtime-endpoint=unix://${directory}/cri.sock`,
    '--cgroups-per-qos=false',
    '--enforce-node-allocatable=',
    '--fail-swap-on=false',
    '--eviction-hard=',
    '--make-iptables-util-chains=false',
    '--volume-plugin-dir=/var/lib/volume-plugins',
    '--resolv-conf=',
    '--cloud-provider=',
    '--enable-server=false',
    '--read-only-port=0',
    '--healthz-port=0',
    '--node-status-update-frequency=1s',
    ...(minorOf(version) < 12 ? ['--cadvisor-port=0'] : []),
    ...flags,
  ]);
  return { ...kubelet, exitContainers: () => runtime.exitContainers() };
}

function inSandbox(args: string[]) {
  const node = [process.execPath, '--import=tsx', SANDBOX];
  // tsx names its cache after the user, who is root in there.
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin`, TSX_DISABLE_CACHE: '1' };
  return stopAtEnd(startProcess('unshare', [...NAMESPACES, '--fork', '--kill-child', ...node, ...args], { env }));
}
