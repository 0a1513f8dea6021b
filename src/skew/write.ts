/** (plan, body, stored object, time) → the object that the client intended, and the findings on the way there. */

import { type JsonObject, stringAt, valueAt, withValue } from '../api/json.ts';
import { withoutClientDefaults } from '../merge/client-defaults.ts';
import type { Finding } from '../merge/findings.ts';
import { applyPatch, type Patch } from '../merge/patch.ts';
import { Provenance } from '../merge/provenance.ts';
import { restore, type RestoreOptions } from '../merge/restore.ts';
import { patchTypeOf, type Plan } from './plan.ts';
import { restoreFromOrigin } from './templates/restore.ts';
import type { ObjectBody, WriteBody } from './write-body.ts';

/** What a write means, worked out against one state of the object. */
export interface Resolution {
  /** The object to store, in the version that the server serves. */
  readonly intended: JsonObject;
  /** What the client's own request would store. None if that request cannot be sent, even amended. */
  readonly direct: JsonObject | undefined;
  readonly findings: readonly Finding[];
}

/**
 * Converts the stored object to the client's version, restores, runs the mutators, and converts back. `stored` is none
 * for a new object. Throws a StatusError for a patch that does not apply, or a write that a shim or conversion refuses.
 */
export function resolveWrite(plan: Plan, body: WriteBody, stored: JsonObject | undefined, now: number): Resolution {
  const { conversion } = plan;
  const current = stored && (conversion?.toClient(stored) ?? stored);
  const restored =
    body.is === 'object' ? restoreObject(plan, body, current) : restorePatch(plan, body.patch, current ?? {});

  const findings = [...restored.findings];
  const write = {
    current,
    patch: body.is === 'patch' ? body.patch.body : undefined,
    untyped: body.is === 'object' && body.untyped,
    now,
    report: (finding: Finding): void => void findings.push(finding),
  };
  let { intended } = restored;
  for (const mutator of plan.mutators) intended = mutator.apply({ ...write, intended });

  if (conversion === undefined) return { intended, direct: restored.direct, findings };
  const warn = (message: string): void => write.report({ is: 'note', message });
  return { intended: conversion.toServer(intended, stored, warn), direct: undefined, findings };
}

/** Whether both name the same object. A PUT and a patch are refused with different codes when they do not. */
export function isSameObject(a: JsonObject, b: JsonObject): boolean {
  return [...TYPE_PATHS, ...OBJECT_PATHS, ['metadata', 'name']].every(
    (path) => stringAt(a, ...path) === stringAt(b, ...path),
  );
}

function restoreObject(plan: Plan, body: ObjectBody, current: JsonObject | undefined): Resolution {
  const { knowledge } = plan;
  const { object, atRisk, defaulted, origin } = body;
  if (current === undefined) {
    if (knowledge === undefined) return { intended: object, direct: object, findings: [] };
    const intended = withoutClientDefaults(object, knowledge);
    const made = origin ? restoreFromOrigin(plan, intended, origin, knowledge) : { intended, findings: [] };
    return { ...made, direct: object };
  }
  const direct = withIdentityOf(current, object, plan.kind !== undefined);
  // Another kind is either a mistake, which the server refuses, or a subresource's own, which has no stored state.
  if (!atRisk || direct['kind'] !== current['kind']) return { intended: direct, direct, findings: [] };
  return { ...restored(plan, current, direct, { defaulted }), direct };
}

/** What the patch replaced is restored. What it deleted by name stays deleted, and what it edited in place is whole. */
function restorePatch(plan: Plan, patch: Patch, current: JsonObject): Resolution {
  const provenance = new Provenance();
  let direct: JsonObject;
  try {
    direct = applyPatch(current, patch, patchTypeOf(plan), provenance);
  } catch (error) {
    if (patch.type !== 'json' || plan.knowledge === undefined || plan.views.length === 0) throw error;
    // A JSON patch can name a path that only the client's view has. It then means a PUT of the patched view.
    const shown = plan.views.reduce((object, view) => view.object(object), current);
    return { ...restored(plan, current, applyPatch(shown, patch, undefined)), direct: undefined };
  }
  return { ...restored(plan, current, direct, { provenance }), direct };
}

function restored(
  { knowledge, request: { subresource } }: Plan,
  current: JsonObject,
  sent: JsonObject,
  options?: RestoreOptions,
): Omit<Resolution, 'direct'> {
  if (knowledge === undefined) return { intended: sent, findings: [] };
  return restore(current, sent, knowledge, { subresource, ...options });
}

const TYPE_PATHS = [['kind'], ['apiVersion']];
const OBJECT_PATHS = [
  ['metadata', 'namespace'],
  ['metadata', 'uid'],
];

/** Adds what the server fills in when a PUT leaves it out, and a patch would delete. A custom kind must name itself. */
function withIdentityOf(current: JsonObject, sent: JsonObject, isBuiltIn: boolean): JsonObject {
  return [...(isBuiltIn ? TYPE_PATHS : []), ...OBJECT_PATHS]
    .filter((path) => (valueAt(sent, ...path) ?? '') === '')
    .reduce((object, path) => withValue(object, path, stringAt(current, ...path)), sent);
}
