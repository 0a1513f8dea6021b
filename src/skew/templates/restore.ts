/** A new object + its owner → the object with the fields of the template that the client could not copy. */

import { equal, type Json, type JsonObject, objectAt, own, stringAt, valueAt, withValue } from '../../api/json.ts';
import { canonicalize } from '../../merge/canonicalize.ts';
import type { Finding } from '../../merge/findings.ts';
import { type Knowledge, knowledgeAt } from '../../merge/knowledge.ts';
import { unknownPaths } from '../../merge/project.ts';
import { restore, type Restored } from '../../merge/restore.ts';
import { CONTROLLERS_OWN_KEYS, type Maker } from './makers.ts';
import type { OwnerReference } from './owner.ts';
import { lineageOf } from './revisions.ts';

/** What the front end found, as the caller, by following an owner reference. */
export type Origin = { readonly reference: OwnerReference } & (
  | { readonly is: 'found'; readonly owner: JsonObject; readonly revisions: readonly Json[] }
  | { readonly is: 'absent' }
  | { readonly is: 'forbidden'; readonly because: string }
);

/**
 * Restores only from a template that looks the same to the client as what it sent, apart from what the owner's
 * controller adds. Any other object is left as it is, with an `unchecked` finding.
 */
export function restoreFromTemplate(sent: JsonObject, origin: Origin, knowledge: Knowledge): Restored {
  const { maker, ref, uid } = origin.reference;
  const named = `${maker.kind} "${ref.name}"`;
  const asSent = (because: string): Restored => ({ intended: sent, findings: [{ is: 'unchecked', because }] });
  if (origin.is === 'forbidden') return asSent(`${origin.because}, to read the template of its ${maker.kind}`);
  if (origin.is === 'absent' || stringAt(origin.owner, 'metadata', 'uid') !== uid) {
    return asSent(`no ${named} has the UID in its owner reference, so there is no template to restore fields from`);
  }

  const specPath = [...maker.to, 'spec'];
  const spec = knowledgeAt(knowledge, specPath) ?? knowledge;
  const { recorded, isSuperseded, doubt } = lineageOf(origin.reference, origin.owner, sent, origin.revisions);
  // Only a newer controller can have recorded such fields, and then they are exactly this revision's.
  const isRecorded = unknownPaths(valueAt(recorded, 'spec') ?? {}, spec).length > 0;
  if (isSuperseded && !isRecorded) {
    return asSent(`it is of an earlier revision of ${named}, which does not record what this client cannot see`);
  }
  const template = isRecorded ? recorded : objectAt(origin.owner, ...maker.from);
  if (template === undefined || !isMadeFrom(sent, template, { maker, owner: origin.owner, spec })) {
    return asSent(`it differs from the template of ${named}, so it lacks any field that this client does not know`);
  }

  const { intended, findings } = restore(withValue(sent, specPath, template['spec']), sent, knowledge);
  if (findings.every(({ is }) => is === 'unexpected')) return { intended: sent, findings };
  if (isRecorded || doubt === undefined) return { intended, findings };
  const guess = `that it is due the present template of ${named}, although ${doubt}`;
  return {
    intended,
    findings: findings.map((finding): Finding =>
      finding.is === 'kept' ? { ...finding, is: 'guessed', guess } : finding,
    ),
  };
}

function isMadeFrom(
  sent: JsonObject,
  template: JsonObject,
  { maker, owner, spec }: { maker: Maker; owner: JsonObject; spec: Knowledge },
): boolean {
  const made = objectAt(sent, ...maker.to) ?? {};
  const appearance = (object: JsonObject): Json => {
    const whole = objectAt(object, 'spec') ?? {};
    return canonicalize(maker.comparable?.(whole, owner) ?? whole, spec);
  };
  const hasAll = (map: string): boolean =>
    Object.entries(objectAt(template, 'metadata', map) ?? {}).every(
      ([key, value]) => CONTROLLERS_OWN_KEYS.has(key) || own(objectAt(made, 'metadata', map) ?? {}, key) === value,
    );
  return hasAll('labels') && hasAll('annotations') && equal(appearance(template), appearance(made));
}
