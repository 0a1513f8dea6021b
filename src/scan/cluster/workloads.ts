/** The cluster's workloads, each under its top owner, with the containers that it really runs. */
import { type Json, type JsonObject, listAt, objectAt, stringAt, valueAt } from '../../api/json.ts';
import type { ContainerCommand } from '../../program/inspector.ts';
import { type ClusterApi, nameOf, stringsAt } from './api.ts';
import { callsLoopback, type Sidecar, sidecarIn } from './sidecar.ts';

export interface Container extends ContainerCommand {
  readonly name: string;
  /** With the digest that is running, where the pod's status gives one. */
  readonly image: string;
  /** It ends before the others start. */
  readonly runsOnce: boolean;
  readonly callsLoopback: boolean;
}

/** What the pods of one revision have in common. */
export interface PodShape {
  readonly account: string;
  readonly containers: readonly Container[];
  readonly sidecars: readonly Sidecar[];
  /** The webhooks' Services that select it, as `NAMESPACE/NAME`. */
  readonly services: readonly string[];
}

export interface Workload {
  /** Such as `Deployment shop/scaler`. */
  readonly name: string;
  readonly namespace: string;
  readonly shapes: readonly PodShape[];
}

export type ServiceFinder = (namespace: string, labels: JsonObject) => string[];

const TEMPLATE = ['spec', 'template'];
const KINDS = [
  { kind: 'CronJob', resource: 'cronjobs.batch', pod: ['spec', 'jobTemplate', ...TEMPLATE] },
  { kind: 'Deployment', resource: 'deployments.apps', pod: TEMPLATE },
  { kind: 'StatefulSet', resource: 'statefulsets.apps', pod: TEMPLATE },
  { kind: 'DaemonSet', resource: 'daemonsets.apps', pod: TEMPLATE },
  { kind: 'ReplicaSet', resource: 'replicasets.apps', pod: TEMPLATE },
  { kind: 'ReplicationController', resource: 'replicationcontrollers', pod: TEMPLATE },
  { kind: 'Job', resource: 'jobs.batch', pod: TEMPLATE },
  { kind: 'Pod', resource: 'pods', pod: [] },
];

/**
 * A workload is judged by its pods, since a tag can have moved and a webhook can have added containers. One that has
 * none at the moment, as a CronJob between runs, is judged by its template. Throws if no kind can be listed.
 */
export async function readWorkloads(api: ClusterApi, servicesOf: ServiceFinder): Promise<Workload[]> {
  const owners = new Map<string, string>();
  const shapes = new Map<string, PodShape>();
  const found: { name: string; namespace: string; isPod: boolean; shape: PodShape }[] = [];
  const read: boolean[] = [];
  for (const { kind, resource, pod } of KINDS) {
    const add = (object: JsonObject): void => {
      const { namespace = '', name: own } = nameOf(object);
      const name = `${kind} ${namespace}/${own}`;
      const owner = listAt(object, 'metadata', 'ownerReferences').find((each) => valueAt(each, 'controller') === true);
      if (owner) owners.set(name, `${stringAt(owner, 'kind')} ${namespace}/${stringAt(owner, 'name')}`);
      if (!canCallAsAccount(kind, object, owner !== undefined)) return;
      const shape = shapeOf(objectAt(object, ...pod) ?? {}, namespace, servicesOf);
      // Replicas share one copy.
      const key = JSON.stringify(shape);
      if (!shapes.has(key)) shapes.set(key, shape);
      found.push({ name, namespace, isPod: kind === 'Pod', shape: shapes.get(key)! });
    };
    read.push(await api.listAll(resource, add));
  }
  if (!read.includes(true)) {
    const cause = api.gaps.at(-1)?.cause ?? 'are not served';
    throw new Error(`workloads ${cause}. The ClusterRole in deploy/scan has the rights that scan needs`);
  }

  const workloads = new Map<string, { namespace: string; pods: Set<PodShape>; templates: Set<PodShape> }>();
  for (const { name, namespace, isPod, shape } of found) {
    const top = topOwner(name, owners);
    const workload = workloads.get(top) ?? { namespace, pods: new Set(), templates: new Set() };
    workloads.set(top, workload);
    workload[isPod ? 'pods' : 'templates'].add(shape);
  }
  return [...workloads].map(([name, { namespace, pods, templates }]) => ({
    name,
    namespace,
    shapes: [...(pods.size > 0 ? pods : templates)],
  }));
}

/** Leaves out what has finished, the old revisions of a Deployment, and static pods, which have no service account. */
function canCallAsAccount(kind: string, object: JsonObject, isOwned: boolean): boolean {
  switch (kind) {
    case 'Pod':
      return (
        !['Succeeded', 'Failed'].includes(stringAt(object, 'status', 'phase') ?? '') &&
        stringAt(object, 'metadata', 'annotations', 'kubernetes.io/config.mirror') === undefined
      );
    case 'Job':
      return !listAt(object, 'status', 'conditions').some(
        (each) => ['Complete', 'Failed'].includes(stringAt(each, 'type') ?? '') && stringAt(each, 'status') === 'True',
      );
    case 'ReplicaSet':
    case 'ReplicationController':
      return !isOwned || valueAt(object, 'spec', 'replicas') !== 0;
    default:
      return true;
  }
}

/** Owner references can form a circle. */
function topOwner(name: string, owners: ReadonlyMap<string, string>): string {
  const chain = new Set([name]);
  for (const each of chain) chain.add(owners.get(each) ?? each);
  return [...chain].at(-1)!;
}

function shapeOf(pod: JsonObject, namespace: string, servicesOf: ServiceFinder): PodShape {
  const [init, regular] = [listAt(pod, 'spec', 'initContainers'), listAt(pod, 'spec', 'containers')];
  const statuses = [...listAt(pod, 'status', 'initContainerStatuses'), ...listAt(pod, 'status', 'containerStatuses')];
  const containers: Container[] = [];
  const sidecars: Sidecar[] = [];
  for (const container of [...regular, ...init]) {
    const runsOnce = init.includes(container) && stringAt(container, 'restartPolicy') !== 'Always';
    const sidecar = sidecarIn(container);
    if (sidecar === undefined) containers.push(containerOf(container, statuses, runsOnce));
    else if (!runsOnce) sidecars.push(sidecar);
  }
  const account = stringAt(pod, 'spec', 'serviceAccountName') || 'default';
  return { account, containers, sidecars, services: servicesOf(namespace, objectAt(pod, 'metadata', 'labels') ?? {}) };
}

function containerOf(container: Json, statuses: readonly Json[], runsOnce: boolean): Container {
  const [name = '', image = ''] = [stringAt(container, 'name'), stringAt(container, 'image')];
  const status = statuses.find((each) => stringAt(each, 'name') === name);
  // A bare `sha256:…` is the runtime's own ID, which no registry knows.
  const digest = /@sha\d+:[\da-f]+$/.exec(stringAt(status, 'imageID') ?? '')?.[0];
  return {
    name,
    image: image.includes('@') ? image : `${image}${digest ?? ''}`,
    command: stringsAt(container, 'command'),
    args: stringsAt(container, 'args'),
    workingDir: stringAt(container, 'workingDir'),
    runsOnce,
    callsLoopback: callsLoopback(container),
  };
}
