import { type JsonObject, stringAt, valueAt, withValue } from '../../api/json.ts';
import { StatusError } from '../../api/status.ts';
import { appliesDefaults } from '../../merge/client-defaults.ts';
import { pathsOf } from '../../merge/findings.ts';
import { applyPatch, type Patch, restorePatch } from '../../merge/patch.ts';
import { formatPath, type Path } from '../../merge/path.ts';
import { restore, type Restored, withoutClientDefaults } from '../../merge/restore.ts';
import { kindAt, kindType } from '../../schema/catalog.ts';
import type { Type } from '../../schema/types.ts';
import type { Call } from '../call.ts';
import { type ObjectSubmission, type PatchSubmission, type Submission } from './submission.ts';

/** What a write means, worked out against one state of the object. */
export interface Intent {
  /** The object to store, in the version that the server serves. */
  readonly intended: JsonObject;
  /** What the client's own request would store. None if that request cannot be sent, even amended. */
  readonly direct: JsonObject | undefined;
  readonly kept: readonly Path[];
  readonly surprises: readonly Path[];
}

interface Restoration extends Intent {
  readonly sent: JsonObject;
}

/** Restore, then the rules, both in the client's version; then the translation. `stored` is none for a new object. */
export function intentOf(call: Call, submission: Submission, stored: JsonObject | undefined): Intent {
  const { translation } = call;
  const current = stored && (translation?.toClient(stored) ?? stored);
  const restored =
    submission.is === 'object'
      ? restoreObject(call, submission, current)
      : restorePatched(call, submission, current ?? {});

  let { intended } = restored;
  const write = {
    current,
    sent: restored.sent,
    patch: submission.is === 'patch' ? submission.patch.body : undefined,
    now: Date.now(),
    warn: (text: string): void => void call.warnings.add(text),
  };
  for (const half of call.writeHalves) intended = half.apply({ ...write, intended });

  if (translation === undefined) return { ...restored, intended };
  return { ...restored, intended: translation.toServer(intended, stored), direct: undefined };
}

/** The type that says how a strategic patch merges, and which nulls mean nothing. */
export function servedType(call: Call): Type | undefined {
  const builtIn = kindAt(call.request);
  return call.knowledge?.served ?? (builtIn && kindType(builtIn.apiVersion, builtIn.kind, call.serverRelease));
}

function restoreObject(call: Call, submission: ObjectSubmission, current: JsonObject | undefined): Restoration {
  const { knowledge, request } = call;
  const direct = submission.object;
  const sent = current === undefined ? direct : withIdentityOf(current, direct, call.kind !== undefined);
  const unchanged = { sent, direct: sent, intended: sent, kept: [], surprises: [] };
  if (knowledge === undefined) return unchanged;
  if (current === undefined) {
    return appliesDefaults(knowledge) ? { ...unchanged, intended: withoutClientDefaults(sent, knowledge) } : unchanged;
  }
  // Another kind is either a mistake, which the server refuses, or a subresource's own, which has no stored state.
  const restores = submission.atRisk && sent['kind'] === current['kind'];
  return restores ? { ...unchanged, ...accepted(restore(current, sent, knowledge, optionsOf(request))) } : unchanged;
}

function restorePatched(call: Call, { patch, atRisk }: PatchSubmission, current: JsonObject): Restoration {
  const { knowledge, request } = call;
  let sent: JsonObject;
  try {
    sent = applyPatch(current, patch, patchType(call));
  } catch (error) {
    if (patch.type !== 'json' || knowledge === undefined || call.views.length === 0) throw error;
    return restorePatchedView(call, patch, current);
  }
  const unchanged = { sent, direct: sent, intended: sent, kept: [], surprises: [] };
  return atRisk && knowledge
    ? { ...unchanged, ...accepted(restorePatch(current, patch, knowledge, optionsOf(request))) }
    : unchanged;
}

/** A JSON patch can name a path that only the client's view has. It then means a PUT of the patched view. */
function restorePatchedView(call: Call, patch: Patch, current: JsonObject): Restoration {
  const shown = call.views.reduce((object, view) => view.object(object), current);
  const sent = applyPatch(shown, patch, patchType(call));
  const restored = call.knowledge && accepted(restore(current, sent, call.knowledge, optionsOf(call.request)));
  return { sent, direct: undefined, intended: sent, kept: [], surprises: [], ...restored };
}

/** A doubt is a 422, because clients retry a 409 for ever. */
function accepted({ intended, findings }: Restored): Omit<Intent, 'direct'> {
  const doubt = findings.find((finding) => finding.is === 'doubt');
  if (doubt !== undefined) throw new StatusError(422, doubt.message, { field: formatPath(doubt.path) });
  return { intended, kept: pathsOf(findings, 'kept', 'guessed'), surprises: pathsOf(findings, 'unexpected') };
}

/** A translated patch is written for the retired shape. */
function patchType(call: Call): Type | undefined {
  return call.translation === undefined ? servedType(call) : call.knowledge?.known;
}

function optionsOf({ subresource }: Call['request']): { subresource?: string } {
  return subresource === undefined ? {} : { subresource };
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

/** Whether both name the same object. A PUT and a patch are refused with different codes when they do not. */
export function isSameObject(a: JsonObject, b: JsonObject): boolean {
  return [...TYPE_PATHS, ...OBJECT_PATHS, ['metadata', 'name']].every(
    (path) => stringAt(a, ...path) === stringAt(b, ...path),
  );
}
