import type { ExecutionContext } from 'ava';
import type { RunningProcess } from '../../scripts/cluster/process.ts';
import { type Client, type Cluster, uniqueName } from './cluster.ts';

const FLANNEL_USER_AGENT = 'flanneld/v1.4.0 (linux/amd64) kubernetes/d9560b0';

/** The record that a proxy logs when it listens. */
export function listening(proxy: RunningProcess) {
  return proxy.until('the proxy listens', () => {
    const lines = proxy.stderr().split('\n').slice(0, -1);
    const line = lines.find((each) => each.includes('"msg":"listening"'));
    return line === undefined ? undefined : (JSON.parse(line) as { address: string; admin?: string });
  });
}

/** Annotates a new node as a client from before taints does, and gives the node as it is stored afterwards. */
export async function annotateTaintedNode(cluster: Cluster, caller: Client) {
  const name = uniqueName('node');
  const spec = { taints: [{ key: 'dedicated', effect: 'NoSchedule' }] };
  const { metadata } = await cluster.admin.create('/api/v1/nodes', { metadata: { name }, spec });
  const edit = { name, resourceVersion: metadata.resourceVersion, annotations: { subnet: 'leased' } };
  const path = `/api/v1/nodes/${name}`;
  const node = { apiVersion: 'v1', kind: 'Node', metadata: edit, spec: {} };
  const reply = await caller.put(path, node, { userAgent: FLANNEL_USER_AGENT });
  const stored = await cluster.admin.read(path);
  await cluster.admin.delete(path);
  const tainted = stored.spec.taints?.some(({ key }: { key: string }) => key === 'dedicated') ?? false;
  return { reply, annotation: stored.metadata.annotations?.subnet, tainted };
}

/** Shows that a proxy does what it is for: an old client's edit lands, and the taint that it cannot see stays. */
export async function doesTheMainJob(t: ExecutionContext, cluster: Cluster, caller: Client) {
  const { reply, ...stored } = await annotateTaintedNode(cluster, caller);
  t.is(reply.status, 200, reply.text);
  t.deepEqual(stored, { annotation: 'leased', tainted: true });
}
