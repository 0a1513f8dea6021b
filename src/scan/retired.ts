/** Which API versions a release no longer serves, and which of them a program has no way around. */
import type { Release } from '../api/release.ts';
import { apiVersionOf, type ResourceRef } from '../api/request.ts';
import { kindAt, NEWEST_RELEASE, OLDEST_RELEASE, releasesOf } from '../schema/catalog.ts';
import { isServedTo, RETIRED_KINDS, retiredResource, splitApiVersion } from '../shims/retired/table.ts';
import type { Reach, RetiredUse, Subject } from './subject.ts';

const NOT_SERVED = 'Move it to a newer API version, since the proxy does not serve this one';

/**
 * Nothing for a version that is still served. One that the proxy cannot serve, such as an alpha, is dated by what the
 * server `announced`, or else by the release that dropped its Go types.
 */
export function retirementOf(ref: ResourceRef, announced?: Release): RetiredUse | undefined {
  const use = { apiVersion: apiVersionOf(ref), resource: ref.resource, requests: undefined };
  const retired = retiredResource(use.apiVersion, use.resource);
  if (retired) return { ...use, removedIn: retired.last + 1, successor: retired.successor, refusal: retired.refusal };
  const kind = kindAt({ ...ref, subresource: undefined });
  const last = (kind && releasesOf(kind.apiVersion, kind.kind)?.last) ?? NEWEST_RELEASE;
  const removedIn = announced ?? (last < NEWEST_RELEASE ? last + 1 : undefined);
  return removedIn === undefined ? undefined : { ...use, removedIn, successor: undefined, refusal: NOT_SERVED };
}

/** The versions of a built-in resource for which `release` had types. */
export function versionsKnownTo(release: Release, { group, resource, versions }: Reach): string[] {
  return versions.filter((version) => {
    const kind = kindAt({ group, version, resource });
    const first = kind && releasesOf(kind.apiVersion, kind.kind)?.first;
    return first !== undefined && first <= Math.max(release, OLDEST_RELEASE);
  });
}

/** Whether `target` has retired some version in which the server has this resource now. */
export function retiresBy(target: Release, reach: Reach): boolean {
  return reach.versions.some((version) => isRetired(target, { ...reach, version }));
}

/** The resources that a program may write, and for which `target` serves none of the versions that it has types for. */
export function strandedResources(
  release: Release | undefined,
  reaches: readonly Reach[],
  target: Release,
): RetiredUse[] {
  if (release === undefined) return [];
  const stranded = reaches.flatMap((reach) => {
    const refs = versionsKnownTo(release, reach).map((version) => ({ ...reach, version }));
    const use = refs[0] && refs.every((ref) => isRetired(target, ref)) ? retirementOf(refs[0]) : undefined;
    // A resource can move to another group, as Ingress did, and the program may have the right to use that.
    const moved = reaches.some(
      (other) => use && other.resource === reach.resource && hasWayOut(release, other, target),
    );
    return use === undefined || moved ? [] : [use];
  });
  return [...new Map(stranded.map((use) => [`${use.apiVersion}/${use.resource}`, use])).values()];
}

/** Whether a program knows this resource only in versions that the server has retired already. */
export function isOutOfReach(release: Release, reach: Reach): boolean {
  const wasKnown = RETIRED_KINDS.some(
    ({ apiVersion, resource, first }) =>
      resource === reach.resource && splitApiVersion(apiVersion).group === reach.group && first <= release,
  );
  return wasKnown && versionsKnownTo(release, reach).length === 0;
}

/** Whether it uses more than the retired versions of its own release, which the proxy serves it anyway. */
export function needsRetiredApis({ retired, client }: Subject): boolean {
  return retired.some(({ apiVersion, resource }) => {
    const kind = retiredResource(apiVersion, resource);
    return kind !== undefined && !isServedTo(kind, { ...client, retiredApis: false });
  });
}

function hasWayOut(release: Release, reach: Reach, target: Release): boolean {
  return versionsKnownTo(release, reach).some((version) => !isRetired(target, { ...reach, version }));
}

function isRetired(target: Release, ref: ResourceRef): boolean {
  return (retirementOf(ref)?.removedIn ?? Infinity) <= target;
}
