/**
 * (plan, a server-side apply, stored object) → the configuration to apply in the served version. The server knows only
 * that version's defaults, so a retired version's are written into the configuration. That would reset a field which the
 * configuration leaves to others, so a stored value takes the place of its default.
 */

import { equal, isObject, isZero, type Json, type JsonObject, own, put, valueAt } from '../api/json.ts';
import { apiVersionOf } from '../api/request.ts';
import type { Finding } from '../merge/findings.ts';
import { typeBelow } from '../merge/merge-patch.ts';
import { formatPath, type Path } from '../merge/path.ts';
import { mergeOf } from '../merge/strategic-patch.ts';
import type { Type } from '../schema/types.ts';
import { listed } from '../shims/retired/converters/converter.ts';
import { patchTypeOf, type Plan } from './plan.ts';

/** One place in the object, in the retired shape. */
interface Place {
  /** What was sent, with the retired version's defaults. */
  readonly defaulted: Json | undefined;
  readonly stored: Json | undefined;
  readonly type: Type | undefined;
  readonly path: Path;
}

/** `stored` is none for a new object, and where only the version differs. Throws as `Conversion.toServer` does. */
export function resolveApply(
  plan: Plan,
  configuration: JsonObject,
  stored: JsonObject | undefined,
  now: number,
): { applied: JsonObject; findings: Finding[] } {
  const { conversion } = plan;
  const findings: Finding[] = [];
  const report = (finding: Finding): void => void findings.push(finding);
  const sent = plan.mutators
    .filter(({ editsApply }) => editsApply)
    .reduce(
      (intended, mutator) =>
        mutator.apply({ current: undefined, patch: undefined, untyped: true, intended, now, report }),
      configuration,
    );
  if (conversion === undefined) return { applied: sent, findings };

  const warn = (message: string): void => report({ is: 'note', message });
  const differing: Path[] = [];
  const root = {
    defaulted: conversion.toClient(conversion.toServer(sent, stored)),
    stored: stored && conversion.toClient(stored),
    type: patchTypeOf(plan),
    path: [],
  };
  const applied = conversion.toServer(withStoredForDefaults(sent, root, differing) as JsonObject, stored, warn);
  if (differing.length > 0) {
    warn(
      `this apply leaves out ${listed(differing.map(formatPath))}, so the stored value stays, and is not reset to the ` +
        `default of ${apiVersionOf(plan.request)}. State a field to change it`,
    );
  }
  return { applied, findings };
}

/** Adds to `differing` each place where the stored value that it took is not the default. */
function withStoredForDefaults(sent: Json | undefined, at: Place, differing: Path[]): Json | undefined {
  const { defaulted, stored, type, path } = at;
  if (stored === undefined || isZero(defaulted)) return sent;
  const below = (
    step: string | number,
    value: Json | undefined,
    place: Pick<Place, 'defaulted' | 'stored'>,
  ): Json | undefined =>
    withStoredForDefaults(value, { ...place, type: typeBelow(type, String(step)), path: [...path, step] }, differing);

  if (isObject(defaulted) && isObject(stored) && isObject(sent ?? {})) {
    const filled: JsonObject = { ...(sent as JsonObject | undefined) };
    for (const [key, value] of Object.entries(defaulted)) {
      const field = below(key, own(filled, key), { defaulted: value, stored: own(stored, key) });
      if (field !== undefined) put(filled, key, field);
    }
    return isZero(filled) ? sent : filled;
  }
  if (sent === undefined || sent === null) {
    if (!equal(defaulted, stored)) differing.push(path);
    return stored;
  }
  // An apply replaces any other list whole, so its items get their defaults anew.
  const key = mergeOf(type)?.key;
  if (key === undefined || !Array.isArray(sent) || !Array.isArray(defaulted) || !Array.isArray(stored)) return sent;
  const storedByKey = new Map(stored.map((item) => [valueAt(item, key), item]));
  return sent.map(
    (item, index) =>
      below(index, item, { defaulted: defaulted[index], stored: storedByKey.get(valueAt(item, key)) }) ?? item,
  );
}
