/**
 * StatefulSets and DaemonSets keep their templates in ControllerRevisions, and label each pod with the one that it was
 * made from. A revision that an old controller wrote has only the fields that it knows. It has to stay so: the controller
 * compares its bytes with its own, and would take any difference for a hash collision.
 */

import { type Json, type JsonObject, listAt, objectAt, stringAt, valueAt } from '../../api/json.ts';
import { pathOf } from '../../api/request.ts';
import type { OwnerReference } from './owner.ts';

const REVISION_LABEL = ['metadata', 'labels', 'controller-revision-hash'];

/** What the revisions say of the template that a pod was made from. */
export interface Lineage {
  /** The template in the pod's revision, if that was found. */
  readonly recorded?: JsonObject | undefined;
  /** The owner has a later revision. */
  readonly isSuperseded: boolean;
  /** Why the pod may be due an earlier template, which differs from the present one only in what the client cannot see. */
  readonly doubt?: string | undefined;
}

/** The request target that lists the owner's revisions. Nothing if they could say no more than the owner does. */
export function revisionsTarget(
  { maker, ref }: OwnerReference,
  owner: JsonObject,
  pod: JsonObject,
): string | undefined {
  if (!namesRevision(maker.kind, owner, pod)) return undefined;
  const labels = Object.entries(objectAt(owner, 'spec', 'selector', 'matchLabels') ?? {});
  const selector = labels.map(([key, value]) => `${key}=${stringAt(value) ?? ''}`).join();
  const collection = pathOf({ ...ref, resource: 'controllerrevisions', name: undefined });
  return `${collection}?labelSelector=${encodeURIComponent(selector)}`;
}

export function lineageOf(
  { maker, ref, uid }: OwnerReference,
  owner: JsonObject,
  pod: JsonObject,
  listed: readonly Json[],
): Lineage {
  if (!namesRevision(maker.kind, owner, pod)) return { isSuperseded: false };
  const revisions = listed.filter((revision) =>
    listAt(revision, 'metadata', 'ownerReferences').some((reference) => stringAt(reference, 'uid') === uid),
  );
  // A StatefulSet's label is the revision's name, and a DaemonSet's is the hash at the end of it.
  const label = stringAt(pod, ...REVISION_LABEL);
  const own = revisions.find((revision) =>
    [label, `${ref.name}-${label}`].includes(stringAt(revision, 'metadata', 'name')),
  );
  return {
    recorded: objectAt(own, 'data', 'spec', 'template'),
    isSuperseded:
      own !== undefined && revisions.some((other) => numberAt(other, 'revision') > numberAt(own, 'revision')),
    doubt: numberAt(owner, 'metadata', 'generation') > 1 ? doubtAbout(maker.kind, owner, pod, own) : undefined,
  };
}

/** The server counts a DaemonSet's templates, whoever can see the change. A pod with the present count needs no more. */
function namesRevision(kind: string, owner: JsonObject, pod: JsonObject): boolean {
  if (stringAt(pod, ...REVISION_LABEL) === undefined) return false;
  if (kind !== 'DaemonSet') return kind === 'StatefulSet';
  const generation = stringAt(pod, 'metadata', 'labels', 'pod-template-generation') ?? '';
  return generation !== stringAt(owner, 'metadata', 'annotations', 'deprecated.daemonset.template.generation');
}

function doubtAbout(kind: string, owner: JsonObject, pod: JsonObject, revision: Json | undefined): string | undefined {
  if (revision === undefined) return "the pod's ControllerRevision could not be read";
  if (kind === 'DaemonSet') return 'the pod is not labelled with the present generation of the template';
  return isHeldBack(owner, pod) ? 'the update strategy holds this pod back from a rollout' : undefined;
}

/** Whether a StatefulSet's controller makes this pod from the revision that a rollout started from. */
function isHeldBack(set: JsonObject, pod: JsonObject): boolean {
  const strategy = objectAt(set, 'spec', 'updateStrategy');
  if (valueAt(strategy, 'type') !== 'RollingUpdate') return false;
  const ordinal = Number(/\d+$/.exec(stringAt(pod, 'metadata', 'name') ?? '')?.[0] ?? 0);
  const heldBack =
    valueAt(strategy, 'rollingUpdate') === undefined
      ? numberAt(set, 'status', 'currentReplicas')
      : numberAt(strategy, 'rollingUpdate', 'partition');
  return ordinal < numberAt(set, 'spec', 'ordinals', 'start') + heldBack;
}

function numberAt(value: Json | undefined, ...path: readonly string[]): number {
  const found = valueAt(value, ...path);
  return typeof found === 'number' ? found : 0;
}
