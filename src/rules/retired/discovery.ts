import { isObject, type JsonObject, listAt, stringAt, withValue } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { RETIRED_KINDS, type RetiredKind, splitApiVersion, wasServedIn } from './table.ts';

/**
 * Adds retired versions to the legacy discovery documents. They go after the server's own groups and versions, and never
 * become preferred over them: a client that chooses by discovery keeps using what needs no translation.
 */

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
    if (retired.successor === undefined || !wasServedIn(retired, release)) return false;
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

/** The server's document at `path`, or none if it has none, with the offers added. */
export function withOffers(
  path: DiscoveryPath,
  document: JsonObject | undefined,
  offers: readonly Offer[],
): JsonObject {
  if (path.group === undefined)
    return offers.reduce(addToGroupList, document ?? { apiVersion: 'v1', kind: 'APIGroupList' });
  if (path.version === undefined) return offers.reduce(addToGroup, document ?? { apiVersion: 'v1', kind: 'APIGroup' });
  const empty = { apiVersion: 'v1', kind: 'APIResourceList', groupVersion: `${path.group}/${path.version}` };
  return { ...(document ?? empty), resources: [...listAt(document, 'resources'), ...offers.flatMap(retiredEntries)] };
}

function addToGroupList(list: JsonObject, offer: Offer): JsonObject {
  const name = splitApiVersion(offer.retired.apiVersion).group;
  const groups = listAt(list, 'groups').filter(isObject);
  const all = groups.some((group) => group['name'] === name) ? groups : [...groups, { name }];
  return { ...list, groups: all.map((group) => (group['name'] === name ? addToGroup(group, offer) : group)) };
}

function addToGroup(group: JsonObject, { retired }: Offer): JsonObject {
  const { group: name, version } = splitApiVersion(retired.apiVersion);
  const versions = listAt(group, 'versions');
  if (versions.some((known) => stringAt(known, 'version') === version)) return group;
  const added = { groupVersion: retired.apiVersion, version };
  return { ...group, name, versions: [...versions, added], preferredVersion: group['preferredVersion'] ?? added };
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
