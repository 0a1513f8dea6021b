/** Adds retired versions to the legacy discovery documents, after the server's own groups and versions. */
import { isObject, type JsonObject, listAt, stringAt, withValue } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { releasesOf } from '../../schema/catalog.ts';
import { RETIRED_KINDS, type RetiredKind, splitApiVersion, wasServedIn } from './table.ts';

/** A retired kind that this server can stand in for, with the server's entries for its successor. */
export interface Offer {
  readonly retired: RetiredKind;
  readonly entries: readonly JsonObject[];
}

/** `/apis`, `/apis/GROUP` or `/apis/GROUP/VERSION`. */
export interface DiscoveryPath {
  readonly group: string | undefined;
  readonly version: string | undefined;
}

export function parseDiscoveryPath(target: string): DiscoveryPath | undefined {
  const match = /^\/apis(?:\/([^/?]+)(?:\/([^/?]+))?)?\/?(?:\?|$)/.exec(target);
  return match === null ? undefined : { group: match[1], version: match[2] };
}

/** The kinds that a client of this release may miss in the document at `path`, and that have a successor. */
export function kindsUnder(path: DiscoveryPath, release: Release | undefined): RetiredKind[] {
  return RETIRED_KINDS.filter((retired) => {
    if (retired.successor === undefined || retired.offByDefault || !wasServedIn(retired, release)) return false;
    const { group, version } = splitApiVersion(retired.apiVersion);
    return (path.group ?? group) === group && (path.version ?? version) === version;
  });
}

/** The entries of an APIResourceList for a resource and its subresources. */
export function entriesFor(list: JsonObject | undefined, resource: string): JsonObject[] {
  return listAt(list, 'resources')
    .filter(isObject)
    .filter((entry) => stringAt(entry, 'name')?.split('/')[0] === resource);
}

/** The server's document at `path`, or none if it has none, with the offers added for a client of `release`. */
export function withOffers(
  path: DiscoveryPath,
  document: JsonObject | undefined,
  offers: readonly Offer[],
  release: Release,
): JsonObject {
  const kinds = offers.map(({ retired }) => retired);
  if (path.group === undefined)
    return extendGroupList({ apiVersion: 'v1', kind: 'APIGroupList', ...document }, kinds, release);
  if (path.version === undefined)
    return extendGroup({ apiVersion: 'v1', kind: 'APIGroup', name: path.group, ...document }, kinds, release);
  const empty = { apiVersion: 'v1', kind: 'APIResourceList', groupVersion: `${path.group}/${path.version}` };
  return { ...(document ?? empty), resources: [...listAt(document, 'resources'), ...offers.flatMap(retiredEntries)] };
}

function extendGroupList(list: JsonObject, kinds: readonly RetiredKind[], release: Release): JsonObject {
  const own = listAt(list, 'groups').filter(isObject);
  const added = [...new Set(kinds.map(groupOf))].filter((name) => !own.some((group) => group['name'] === name));
  return {
    ...list,
    groups: [...own, ...added.map((name) => ({ name }))].map((group) => extendGroup(group, kinds, release)),
  };
}

/**
 * The server's preferred version stays if the client's release had the retired kinds in it, since it needs no
 * translation. Otherwise the first version that did is preferred: kubectl's typed commands decode nothing else.
 */
function extendGroup(group: JsonObject, allKinds: readonly RetiredKind[], release: Release): JsonObject {
  const kinds = allKinds.filter((retired) => groupOf(retired) === group['name']);
  const own = listAt(group, 'versions');
  const added = [...new Set(kinds.map(({ apiVersion }) => apiVersion))]
    .filter((apiVersion) => !own.some((version) => stringAt(version, 'groupVersion') === apiVersion))
    .map((groupVersion) => ({ groupVersion, version: splitApiVersion(groupVersion).version }));
  const versions = [...own, ...added];
  const candidates = [group['preferredVersion'], ...versions].filter(isObject);
  const hadEveryKind = (version: JsonObject): boolean =>
    kinds.every(
      ({ kind }) => (releasesOf(stringAt(version, 'groupVersion') ?? '', kind)?.first ?? Infinity) <= release,
    );
  return withValue({ ...group, versions }, ['preferredVersion'], candidates.find(hadEveryKind) ?? candidates[0]);
}

function groupOf({ apiVersion }: RetiredKind): string {
  return splitApiVersion(apiVersion).group;
}

function retiredEntries({ retired, entries }: Offer): JsonObject[] {
  const own = splitApiVersion(retired.apiVersion);
  const movedGroup = own.group !== splitApiVersion(retired.successor ?? '').group;
  return entries.map((entry) => {
    // Scale clients choose the version of their body by this entry.
    if (entry['kind'] === 'Scale') return { ...entry, ...own };
    // In a category under two groups, an object would be listed twice by `kubectl get all`.
    return movedGroup ? withValue(entry, ['categories'], undefined) : entry;
  });
}
