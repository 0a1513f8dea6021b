/** flannel 0.7.0 as the API server sees it: its role, and the request with which it annotates its node. */
import { readFileSync } from 'node:fs';
import type { Client, Document, Reply } from '../cluster/client.ts';
import type { PolicyRule } from '../cluster/cluster.ts';

export const FLANNEL_USER_AGENT = 'flanneld/v1.4.0 (linux/amd64) kubernetes/d9560b0';

export const FLANNEL_ROLE: PolicyRule[] = [{ verbs: ['list', 'watch', 'update'], resources: ['nodes'] }];

const CAPTURE = new URL('../../test/fixtures/captures/flannel-0.7.0-put-node.json', import.meta.url);
const captured: Document = JSON.parse(readFileSync(CAPTURE, 'utf8'));

/** The node that the request was recorded on, before flannel came, and with a taint. */
export function taintedNode(name: string): Document {
  const { annotations, finalizers, ownerReferences } = captured.metadata;
  const others = Object.entries(annotations).filter(([key]) => !key.startsWith('flannel.'));
  return {
    metadata: { name, annotations: Object.fromEntries(others), finalizers, ownerReferences },
    spec: { podCIDR: captured.spec.podCIDR, taints: [{ key: 'dedicated', value: 'database', effect: 'NoSchedule' }] },
    status: captured.status,
  };
}

/**
 * Sends the recorded PUT, addressed to `node`. flannel's library fills in an `externalID` that current servers refuse,
 * so the taint is only erased by a request without it.
 */
export function sendFlannelRequest(
  client: Client,
  node: Document,
  externalId: 'as recorded' | 'left out',
): Promise<Reply> {
  const { name, uid, resourceVersion, creationTimestamp } = node.metadata;
  const body = {
    ...captured,
    metadata: { ...captured.metadata, name, uid, resourceVersion, creationTimestamp },
    spec: { ...captured.spec, externalID: externalId === 'as recorded' ? name : undefined },
  };
  return client.put(`/api/v1/nodes/${name}`, body, { userAgent: FLANNEL_USER_AGENT });
}
