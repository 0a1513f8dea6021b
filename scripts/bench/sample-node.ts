import type { Document } from '../cluster/client.ts';
import { uniqueName, type Cluster } from '../cluster/cluster.ts';

const RESOURCES = { cpu: '8', memory: '32876152Ki', pods: '110', 'ephemeral-storage': '101430960Ki' };
const TIME = '2025-01-01T00:00:00Z';

/** Creates a Node of about 3.7 kB, with fields that a 1.15 client does not know, and gives its path. */
export async function createNode({ admin }: Cluster): Promise<string> {
  const name = uniqueName('node');
  await admin.create('/api/v1/nodes', {
    metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' } },
    spec: {
      podCIDR: '10.244.1.0/24',
      podCIDRs: ['10.244.1.0/24', 'fd00:10:244:1::/64'],
      taints: [{ key: 'dedicated', value: 'bench', effect: 'NoSchedule' }],
    },
    status: {
      capacity: RESOURCES,
      allocatable: RESOURCES,
      addresses: [{ type: 'Hostname', address: name }],
      conditions: ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'Ready'].map((type) => ({
        type,
        status: type === 'Ready' ? 'True' : 'False',
        reason: `Kubelet${type}`,
        lastHeartbeatTime: TIME,
        lastTransitionTime: TIME,
      })),
      images: Array.from({ length: 14 }, (_, n) => ({
        names: [`example.com/app@sha256:${n.toString(16).repeat(64)}`],
        sizeBytes: 1000 + n,
      })),
      runtimeHandlers: [{ name: 'runc', features: { recursiveReadOnlyMounts: true } }],
    },
  });
  return `/api/v1/nodes/${name}`;
}

let edits = 0;

/** The body of a PUT that changes an annotation. An old client has dropped the fields that it does not know. */
export function editedNode(node: Document, client: 'old' | 'current'): string {
  const metadata = { ...node.metadata, annotations: { 'example.com/edit': String(edits++) } };
  if (client === 'current') return JSON.stringify({ ...node, metadata });
  return JSON.stringify({
    ...node,
    metadata: { ...metadata, managedFields: undefined },
    spec: { ...node.spec, podCIDRs: undefined },
    status: { ...node.status, runtimeHandlers: undefined },
  });
}
