/** What each subject's writes could erase, and which live objects hold such fields. */
import type { JsonObject } from '../api/json.ts';
import type { Release } from '../api/release.ts';
import { apiVersionOf, carriesWholeObject, type RequestInfo } from '../api/request.ts';
import { groupBy } from '../merge/group-by.ts';
import type { Knowledge } from '../merge/knowledge.ts';
import type { Path } from '../merge/path.ts';
import { kindAt } from '../schema/catalog.ts';
import { planFor } from '../skew/plan.ts';
import { releaseThatAdded } from '../skew/removals.ts';
import { type ClusterApi, nameOf } from './cluster/api.ts';
import { canErase, fieldsGained, fieldsHeld } from './fields.ts';
import { versionsKnownTo } from './retired.ts';
import { edits, qualifiedName, type Reach, type Subject } from './subject.ts';

export interface FieldAtStake {
  readonly path: string;
  readonly added: Release | undefined;
  objects: number;
  /** One of them, as `NAMESPACE/NAME`. */
  readonly example: string;
  /** If not, only a patch that replaces a list can erase it. */
  byUpdate: boolean;
}

/** One resource that has gained fields which a subject's writes could erase. Subjects that are alike share it. */
export interface Stake {
  readonly resource: string;
  readonly request: RequestInfo;
  readonly knowledge: Knowledge;
  readonly reach: readonly Reach[];
  /** Those that live objects hold, by path. */
  readonly fields: Map<string, FieldAtStake>;
  /** Why `fields` may be incomplete, as it reads after the resource's name. */
  unchecked: string | undefined;
}

export class Stakes {
  readonly #target: Release;
  readonly #shared = new Map<Knowledge, Map<string, Stake>>();

  constructor(target: Release) {
    this.#target = target;
  }

  /** `untyped` are the custom resources that it may write, and for which no rule gives its types. */
  of({ client, reach }: Subject): { stakes: Stake[]; untyped: string[] } {
    const [stakes, untyped]: [Stake[], Set<string>] = [[], new Set()];
    const writes = reach.filter(edits).flatMap((each) => {
      const request = requestFor(each, client.release, client.customTypes);
      if (request === 'untyped') untyped.add(qualifiedName({ ...each, subresource: undefined }));
      // Such a PUT is the user's own document, which leaves only the risk of a patch.
      const verb = client.untypedPut ? 'patch' : each.verb;
      return typeof request === 'object' ? [{ request, reach: { ...each, verb } }] : [];
    });
    for (const [key, same] of groupBy(writes, ({ request }) => [`${apiVersionOf(request)}/${request.resource}`])) {
      const { request } = same[0]!;
      const { knowledge } = planFor({ request, client, serverRelease: this.#target }, []);
      const gained = knowledge === undefined ? [] : fieldsGained(knowledge);
      const erasing = same.map((each) => each.reach).filter((each) => gained.some((field) => canErase(each, field)));
      if (knowledge !== undefined && erasing.length > 0) stakes.push(this.#share(key, request, knowledge, erasing));
    }
    return { stakes, untyped: [...untyped] };
  }

  /** Fills in every stake that `of` has given. Each resource is listed once, however many subjects reach it. */
  async check(api: ClusterApi): Promise<void> {
    const all = [...this.#shared.values()].flatMap((stakes) => [...stakes.values()]);
    for (const stakes of groupBy(all, ({ request }) => [`${apiVersionOf(request)}/${request.resource}`]).values()) {
      const byNamespace = groupBy(stakes, ({ reach }) => {
        const namespaces = new Set(reach.map(({ namespace }) => namespace));
        return namespaces.has(undefined) ? [undefined] : namespaces;
      });
      const cause = await api.list(stakes[0]!.request, (object) => tally(object, byNamespace));
      for (const stake of stakes) stake.unchecked = cause;
    }
  }

  #share(place: string, request: RequestInfo, knowledge: Knowledge, reach: Reach[]): Stake {
    const key = JSON.stringify([place, reach]);
    const stakes = this.#shared.get(knowledge) ?? new Map<string, Stake>();
    this.#shared.set(knowledge, stakes);
    if (!stakes.has(key)) {
      const unchecked = 'were not looked at, because no cluster was given';
      stakes.set(key, { resource: qualifiedName(request), request, knowledge, reach, fields: new Map(), unchecked });
    }
    return stakes.get(key)!;
  }
}

/** The PUT that the client would send. Nothing if it has no type for the resource, and so cannot drop a field of it. */
function requestFor(
  reach: Reach,
  release: Release | undefined,
  customTypes: ReadonlyMap<string, unknown>,
): RequestInfo | 'untyped' | undefined {
  const { group, resource, subresource, versions } = reach;
  if (!carriesWholeObject({ group, resource, subresource, version: '' })) return undefined;
  // Every controller writes events, and only its own.
  if (resource === 'events' && ['', 'events.k8s.io'].includes(group)) return undefined;
  const isBuiltIn = versions.some((version) => kindAt({ group, version, resource }));
  const version = isBuiltIn
    ? versionsKnownTo(release ?? Infinity, reach)[0]
    : versions.find((each) => customTypes.has(`${apiVersionOf({ group, version: each })}/${resource}`));
  if (version === undefined) return isBuiltIn ? undefined : 'untyped';
  return { verb: 'update', group, version, resource, query: '' };
}

function tally(object: JsonObject, byNamespace: ReadonlyMap<string | undefined, Stake[]>): void {
  const { namespace, name } = nameOf(object);
  const held = new Map<Knowledge, Map<string, Path>>();
  for (const stake of [...new Set([undefined, namespace])].flatMap((each) => byNamespace.get(each) ?? [])) {
    const { knowledge, request, fields } = stake;
    const reach = stake.reach.filter(
      (each) => (each.namespace ?? namespace) === namespace && each.names?.includes(name) !== false,
    );
    if (reach.length === 0) continue;
    if (!held.has(knowledge)) held.set(knowledge, fieldsHeld(object, request.resource, knowledge));
    for (const [field, path] of held.get(knowledge)!) {
      const erasing = reach.filter((each) => canErase(each, field));
      if (erasing.length === 0) continue;
      const entry = fields.get(field) ?? {
        path: field,
        added: releaseThatAdded({ request }, path),
        objects: 0,
        example: namespace === undefined ? name : `${namespace}/${name}`,
        byUpdate: false,
      };
      entry.objects++;
      entry.byUpdate ||= erasing.some(({ verb }) => verb === 'update');
      fields.set(field, entry);
    }
  }
}
