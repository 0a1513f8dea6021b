import type { Release } from '../../api/release.ts';
import type { ClientDirectory } from '../../client/client.ts';
import { groupBy } from '../../merge/group-by.ts';
import { retirementOf } from '../retired.ts';
import { qualifiedName, type Reach, type RetiredUse, type SeenWrite, type Subject } from '../subject.ts';
import { API_SERVER, type Caller, type Use } from './usage.ts';

const CONTROL_PLANE = new Set(['kube-apiserver', 'kube-controller-manager', 'kube-scheduler']);
const WRITES = new Set(['create', 'update', 'patch', 'delete', 'deletecollection']);

/** What a caller in an audit log did, as it bears on `target`. `server` is the release that it talked to, if known. */
export function subjectOf(
  { user, userAgent, uses }: Caller,
  clients: ClientDirectory,
  { target, server }: { readonly target: Release; readonly server: Release | undefined },
): Subject {
  const client = clients.identify(userAgent, user);
  // The garbage collector watches every version that discovery lists, and so looks like a user of all the retired ones.
  const isControlPlane =
    user === API_SERVER || (CONTROL_PLANE.has(client.name) && (client.release ?? 0) >= (server ?? Infinity));
  const writes = [...uses.values()].filter(({ verb, allowed }) => allowed && WRITES.has(verb));
  return {
    source: 'audit-log',
    name: user,
    user,
    userAgent,
    client,
    doubt: client.release === undefined && !client.passThrough ? 'Its User-Agent names no release.' : undefined,
    exempt: isControlPlane ? 'It is a part of the control plane, and is upgraded with it.' : undefined,
    reach: writes.flatMap(reachOf),
    retired: isControlPlane ? [] : retiredUses([...uses.values()], target),
    writes: seenWrites(writes),
  };
}

function reachOf({ group, version, resource, subresource, verb, namespaces }: Use): Reach[] {
  if (verb !== 'update' && verb !== 'patch') return [];
  const reach = { group, resource, subresource, versions: [version], verb } as const;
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
