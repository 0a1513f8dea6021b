import { isObject, type Json, listAt, own, put, valueAt } from '../api/json.ts';
import { groupBy } from './group-by.ts';

/** Field names, map keys and list indexes, from the root of an object. */
export type Path = readonly (string | number)[];

/** A path under construction. A step down costs one small object, and most never become a `Path`. */
export interface Trail {
  readonly parent: Trail | undefined;
  readonly step: string | number;
  /** A map's key is the user's data, where a field's name is not. */
  readonly isMapKey?: boolean | undefined;
}

/** Where every trail starts. It is no step of the path. */
export const ROOT: Trail = { parent: undefined, step: '' };

const withMapKeysMasked = new WeakMap<Path, Path>();

export function pathOf(trail: Trail): Path {
  const steps: Trail[] = [];
  for (let at = trail; at.parent !== undefined; at = at.parent) steps.push(at);
  const path = steps.reverse().map(({ step }) => step);
  if (steps.some(({ isMapKey }) => isMapKey)) {
    const masked = steps.map(({ step, isMapKey }) => (isMapKey ? '*' : step));
    withMapKeysMasked.set(path, masked);
  }
  return path;
}

/** `spec.containers[0].name`, as the server names a field in a 422. */
export function formatPath(path: Path): string {
  return join(path, (index) => `[${index}]`);
}

/** `spec.containers[].name`: the field alone, fit for a log or a metric. Map keys of a `pathOf` path show as `*`. */
export function fieldPath(path: Path): string {
  return join(withMapKeysMasked.get(path) ?? path, () => '[]');
}

export function valueAtPath(value: Json | undefined, path: Path): Json | undefined {
  return path.reduce((at, step) => (typeof step === 'string' ? valueAt(at, step) : listAt(at)[step]), value);
}

/** `value` without the fields at `paths`. A path that leads nowhere is ignored. */
export function withoutPaths<Value extends Json>(value: Value, paths: readonly Path[]): Value {
  return without(value, paths, 0) as Value;
}

function without(value: Json, paths: readonly Path[], depth: number): Json {
  const byStep = groupBy(paths, (path) => [path[depth]]);
  if (Array.isArray(value)) {
    return value.map((item, index) => {
      const below = byStep.get(index);
      return below === undefined ? item : without(item, below, depth + 1);
    });
  }
  if (!isObject(value)) return value;
  const copy = { ...value };
  for (const [key, below] of byStep) {
    const child = typeof key === 'string' ? own(value, key) : undefined;
    if (typeof key !== 'string' || child === undefined) continue;
    if (below.some((path) => path.length === depth + 1)) delete copy[key];
    else put(copy, key, without(child, below, depth + 1));
  }
  return copy;
}

function join(path: Path, formatIndex: (index: number) => string): string {
  return path.map((step, at) => (typeof step === 'number' ? formatIndex(step) : at === 0 ? step : `.${step}`)).join('');
}
