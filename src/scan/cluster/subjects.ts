/** Finds the programs in a cluster that may change objects: by their service accounts, or as mutating webhooks. */
import { posix } from 'node:path';

import { formatRelease, type Release } from '../../api/release.ts';
import { matchBuiltIn } from '../../client/built-in.ts';
import type { Client, ClientDirectory } from '../../client/client.ts';
import { groupBy } from '../../merge/group-by.ts';
import { toolOf } from '../../program/advice.ts';
import type { ImageInspector } from '../../program/inspector.ts';
import { retiresBy, strandedResources } from '../retired.ts';
import { edits, type OnProgress, type Reach, type Subject, UNKNOWN_RIGHTS } from '../subject.ts';
import type { ClusterApi } from './api.ts';
import { type Agent, agentsIn, readImages } from './programs.ts';
import { Rights, userOf } from './rbac.ts';
import { protectionBy } from './sidecar.ts';
import { readWebhooks, type Webhook } from './webhooks.ts';
import { type PodShape, readWorkloads } from './workloads.ts';

export interface ClusterScan {
  readonly api: ClusterApi;
  readonly inspector: Pick<ImageInspector, 'inspect'>;
  readonly clients: ClientDirectory;
  readonly target: Release;
  readonly onProgress: OnProgress;
}

interface Pod {
  readonly workload: string;
  readonly user: string;
  readonly shape: PodShape;
  readonly reach: readonly Reach[];
}

const NO_WRITER = 'It has no program that may update or patch an object.';
const NOTHING = { reach: [], retired: [], writes: [] } as const;

/** A subject for each program. Images are pulled only for the pods that can change something. */
export async function clusterSubjects(scan: ClusterScan): Promise<Subject[]> {
  const { api, clients, target } = scan;
  await api.discover();
  const rights = await Rights.read(api);
  const { webhooks, servicesOf } = await readWebhooks(api);
  const pods = (await readWorkloads(api, servicesOf)).flatMap(({ name, namespace, shapes }) =>
    shapes.map((shape): Pod => {
      const reach = rights.reachOf(namespace, shape.account);
      return { workload: name, user: userOf(namespace, shape.account), shape, reach };
    }),
  );

  const matters = ({ reach }: Pod): boolean => reach.some((each) => edits(each) || retiresBy(target, each));
  const toRead = pods.filter((pod) => matters(pod) || pod.shape.services.length > 0).map(({ shape }) => shape);
  const images = await readImages(toRead, scan.inspector, scan.onProgress);
  const agentsOf = ({ shape }: Pod): Agent[] => agentsIn(shape, images);

  const workloads = pods.flatMap((pod): Subject[] => {
    const { workload: name, user } = pod;
    const found = (matters(pod) ? agentsOf(pod) : []).map((agent) => workloadSubject(pod, agent, scan));
    const idle: Subject = { ...NOTHING, source: 'workload', name, user, client: clients.identify('', user) };
    if (rights.complete) return found.length > 0 ? found : [{ ...idle, exempt: NO_WRITER }];
    return (found.length > 0 ? found : [idle]).map((each) => ({ ...each, doubt: each.doubt ?? UNKNOWN_RIGHTS }));
  });
  const byService = groupBy(pods, ({ shape }) => shape.services);
  const hooks = webhooks.flatMap((webhook): Subject[] => {
    const { name, service, reach } = webhook;
    const backends = byService.get(service ?? '') ?? [];
    const found = backends.flatMap((pod) => agentsOf(pod).map((agent) => webhookSubject(webhook, pod, agent, clients)));
    if (found.length > 0) return found;
    const doubt =
      service === undefined
        ? 'It is called by URL, so its program cannot be found.'
        : `No workload was found behind the Service ${service}.`;
    return [{ ...NOTHING, source: 'webhook', name, client: clients.identify(''), doubt, reach }];
  });
  return [...workloads, ...hooks];
}

function workloadSubject({ workload, user, shape, reach }: Pod, agent: Agent, scan: ClusterScan): Subject {
  const client = clientOf(agent, scan.clients, user);
  const sidecar = shape.sidecars.find(({ isWebhook }) => !isWebhook);
  const namesItself = matchBuiltIn(client.userAgent)?.release !== undefined;
  return {
    ...describe(agent, client),
    source: 'workload',
    name: workload,
    user,
    protection:
      sidecar &&
      (agent.container.callsLoopback
        ? protectionBy(sidecar, client.release, namesItself)
        : { is: 'off', because: 'this container does not go through it' }),
    reach,
    retired: client.release === undefined ? [] : strandedResources(client.release, reach, scan.target),
  };
}

function webhookSubject(webhook: Webhook, { workload, shape }: Pod, agent: Agent, clients: ClientDirectory): Subject {
  const client = { ...clients.identify(''), release: agent.release, passThrough: false, untypedPut: false };
  const sidecar = shape.sidecars.find(({ isWebhook }) => isWebhook);
  return {
    ...describe(agent, client),
    source: 'webhook',
    name: webhook.name,
    workload,
    protection:
      sidecar &&
      (sidecar.ports.includes(webhook.targetPort ?? '')
        ? protectionBy(sidecar, client.release, false)
        : { is: 'off', because: "the Service's targetPort does not lead to it" }),
    reach: webhook.reach,
  };
}

function describe({ container, program, doubt }: Agent, client: Client): Omit<Subject, 'source' | 'name'> {
  const isKnown = client.release !== undefined || client.passThrough;
  return {
    ...NOTHING,
    container: container.name,
    image: container.image,
    program,
    client,
    doubt: isKnown ? undefined : doubt,
  };
}

/** The rules are asked about the User-Agent that client-go would give the program. Its image outweighs their release. */
function clientOf({ program, release }: Agent, clients: ClientDirectory, user: string): Client {
  if (release === undefined) return clients.identify('', user);
  const userAgent = `${posix.basename(program)}/v${formatRelease(release)}.0 (linux/amd64) kubernetes/0000000`;
  const client = clients.identify(userAgent, user);
  return { ...client, release, untypedPut: client.untypedPut || toolOf(program, {}) === 'helm' };
}
