import type { Release } from '../../api/release.ts';
import type { ClientDirectory } from '../../client/client.ts';
import { groupBy } from '../../merge/group-by.ts';
import { retirementOf } from '../retired.ts';
import { qualifiedName, type Reach, type RetiredUse, type SeenWrite, type Subject } from '../subject.ts';
import { API_SERVER, type Caller, type Use } from './usage.ts';

const WRITES = new Set(['create', 'update', 'patch', 'delete', 'deletecollection']);

interface Setting {
  readonly target: Release;
  /** The release that the callers talked to, if known. */
  readonly server: Release | undefined;
  /** What the cluster serves, by `qualifiedName`, if there is a cluster. */
  readonly served: ReadonlyMap<string, unknown> | undefined;
}

/** What a caller in an audit log did, as it bears on the target. */
export function subjectOf(
  { user, userAgent, uses }: Caller,
  clients: ClientDirectory,
  { target, server, served }: Setting,
): Subject {
  const client = clients.identify(userAgent, user);
  // The garbage collector watches every version that discovery lists, and so looks like a user of all the retired ones.
  const isControlPlane =
    user === API_SERVER || (isComponent(client.name, user) && (client.release ?? 0) >= (server ?? Infinity));
  const writes = [...uses.values()].filter(({ verb, allowed }) => allowed && WRITES.has(verb));
  return {
    source: 'audit-log',
    name: user,
    user,
    userAgent,
    client,
    doubt:
      client.release === undefined && !client.passThrough
        ? { about: 'release', reason: 'Its User-Agent names no release.' }
        : undefined,
    exempt: isControlPlane ? 'It is a part of the control plane, and is upgraded with it.' : undefined,
    reach: writes.flatMap((use) => reachOf(use, served)),
    retired: isControlPlane ? [] : retiredUses([...uses.values()], target),
    writes: seenWrites(writes),
  };
}

/** A second scheduler is a workload like any other. Only the controller manager takes on service accounts. */
function isComponent(program: string, user: string): boolean {
  if (!['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].includes(program)) return false;
  const namespace = /^system:serviceaccount:([^:]*):/.exec(user)?.[1];
  return namespace === undefined || (namespace === 'kube-system' && program === 'kube-controller-manager');
}

function reachOf({ group, version, resource, subresource, verb, namespaces }: Use, served: Setting['served']): Reach[] {
  if (verb !== 'update' && verb !== 'patch') return [];
  const includesStatus = served?.has(qualifiedName({ group, resource, subresource: 'status' })) === false;
  const reach = { group, resource, subresource, versions: [version], verb, includesStatus } as const;
  return [...(namespaces ?? [undefined])].map((namespace) => ({ ...reach, namespace }));
}

function retiredUses(uses: readonly Use[], target: Release): RetiredUse[] {
  const byResource = groupBy(uses, ({ group, version, resource }) => [`${group}/${version}/${resource}`]);
  return [...byResource.values()].flatMap((same) => {
    const retirement = retirementOf(same[0]!, same.find(({ removedIn }) => removedIn)?.removedIn);
    return retirement && retirement.removedIn <= target ? [{ ...retirement, requests: requestsIn(same) }] : [];
  });
}

function seenWrites(uses: readonly Use[]): SeenWrite[] {
  return [...groupBy(uses, (use) => [`${qualifiedName(use)} ${use.verb}`]).values()].map((same) => ({
    resource: qualifiedName(same[0]!),
    verb: same[0]!.verb,
    requests: requestsIn(same),
  }));
}

function requestsIn(uses: readonly Use[]): number {
  return uses.reduce((sum, { started, completed }) => sum + Math.max(started, completed), 0);
}
