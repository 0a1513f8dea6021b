import { type Json, type JsonObject, valueAt, withValue } from '../../api/json.ts';
import type { Converter } from './converters/converter.ts';
import { isUnset } from './converters/edits.ts';

/** A default in which a retired version differs from its successor. Paths are written with dots. */
export interface Default {
  readonly path: string;
  readonly value: Json;
  /** Values that must be in place, as sent or from an earlier default. */
  readonly when?: Readonly<Record<string, Json>>;
}

/** Fills in unset fields on the way to the server, before the successor's own defaults could. */
export function defaulting(defaults: readonly Default[]): Converter {
  return { toServer: (object) => defaults.reduce(applyDefault, object) };
}

function applyDefault(object: JsonObject, { path, value, when = {} }: Default): JsonObject {
  const at = (dotted: string): Json | undefined => valueAt(object, ...dotted.split('.'));
  const applies = isUnset(at(path)) && Object.entries(when).every(([other, wanted]) => at(other) === wanted);
  return applies ? withValue(object, path.split('.'), value) : object;
}
