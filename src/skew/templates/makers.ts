/** Which workloads make which objects from a template, and what their controllers add on the way. */

import { type Json, type JsonObject, listAt, objectAt, stringAt, valueAt, withValue } from '../../api/json.ts';
import { editItems } from '../../shims/retired/converters/edits.ts';

export interface Maker {
  /** The owner's kind, and where a current server has it. */
  readonly kind: string;
  readonly apiVersion: string;
  readonly resource: string;
  /** The kind that it makes. */
  readonly makes: string;
  /** Where the owner has the template, which is a `metadata` and a `spec`. */
  readonly from: readonly string[];
  /** Where those two go in the object that is made. */
  readonly to: readonly string[];
  /** A `spec` without the parts that the controller sets. It is applied to the template's and to the object's alike. */
  readonly comparable?: (spec: JsonObject, owner: JsonObject) => JsonObject;
}

const TEMPLATE = ['spec', 'template'];
const PODS = { makes: 'Pod', from: TEMPLATE, to: [] };
const NODE_TAINT = /^node\.(?:alpha\.)?kubernetes\.io\//;
const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';

export const MAKERS: readonly Maker[] = [
  {
    kind: 'Deployment',
    apiVersion: 'apps/v1',
    resource: 'deployments',
    makes: 'ReplicaSet',
    from: TEMPLATE,
    to: TEMPLATE,
  },
  {
    kind: 'CronJob',
    apiVersion: 'batch/v1',
    resource: 'cronjobs',
    makes: 'Job',
    from: ['spec', 'jobTemplate'],
    to: [],
  },
  { kind: 'ReplicaSet', apiVersion: 'apps/v1', resource: 'replicasets', ...PODS },
  { kind: 'ReplicationController', apiVersion: 'v1', resource: 'replicationcontrollers', ...PODS },
  { kind: 'StatefulSet', apiVersion: 'apps/v1', resource: 'statefulsets', ...PODS, comparable: withoutIdentity },
  { kind: 'DaemonSet', apiVersion: 'apps/v1', resource: 'daemonsets', ...PODS, comparable: withoutPlacement },
  { kind: 'Job', apiVersion: 'batch/v1', resource: 'jobs', ...PODS, comparable: withoutIndex },
];

/** Labels and annotations that a controller sets whatever the template says, as in one that was copied from a pod. */
export const CONTROLLERS_OWN_KEYS: ReadonlySet<string> = new Set([
  'apps.kubernetes.io/pod-index',
  'batch.kubernetes.io/job-completion-index',
  'controller-revision-hash',
  'pod-template-generation',
  'pod-template-hash',
  'statefulset.kubernetes.io/pod-name',
]);

/** A StatefulSet's pod gets a host name, and a volume for each claim, in place of any volume of that name. */
function withoutIdentity(spec: JsonObject, set: JsonObject): JsonObject {
  const claims = new Set(
    listAt(set, 'spec', 'volumeClaimTemplates').map((claim) => stringAt(claim, 'metadata', 'name')),
  );
  const { hostname: _hostname, subdomain: _subdomain, ...rest } = spec;
  return withoutItems(rest, 'volumes', (volume) => claims.has(stringAt(volume, 'name')));
}

/**
 * A DaemonSet's pod is tied to its node, by name or by affinity, and tolerates the node's own conditions. The placement
 * view may have added to its selector.
 */
function withoutPlacement(spec: JsonObject, set: JsonObject): JsonObject {
  const { nodeName: _nodeName, nodeSelector: _nodeSelector, affinity, ...rest } = spec;
  const selected = Object.keys(objectAt(set, ...TEMPLATE, 'spec', 'nodeSelector') ?? {});
  return {
    ...withoutItems(rest, 'tolerations', (toleration) => NODE_TAINT.test(stringAt(toleration, 'key') ?? '')),
    nodeSelector: Object.fromEntries(selected.map((key) => [key, valueAt(spec, 'nodeSelector', key) ?? null])),
    affinity: {
      podAffinity: valueAt(affinity, 'podAffinity') ?? null,
      podAntiAffinity: valueAt(affinity, 'podAntiAffinity') ?? null,
      nodeAffinity: { [PREFERRED]: valueAt(affinity, 'nodeAffinity', PREFERRED) ?? null },
    },
  };
}

/** An Indexed Job's pod gets its index as its host name, and in each container's environment. */
function withoutIndex(spec: JsonObject, job: JsonObject): JsonObject {
  if (valueAt(job, 'spec', 'completionMode') !== 'Indexed') return spec;
  const unindexed = (container: JsonObject): JsonObject =>
    withoutItems(container, 'env', (variable) => stringAt(variable, 'name') === 'JOB_COMPLETION_INDEX');
  return ['initContainers', 'containers'].reduce(
    (edited, list) => editItems(edited, [list], unindexed),
    withValue(spec, ['hostname'], undefined),
  );
}

function withoutItems(object: JsonObject, list: string, isUnwanted: (item: Json) => boolean): JsonObject {
  return { ...object, [list]: listAt(object, list).filter((item) => !isUnwanted(item)) };
}
