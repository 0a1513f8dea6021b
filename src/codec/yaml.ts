import { createRequire } from 'node:module';

import type * as Yaml from 'yaml';

import { type Json, type JsonObject, put } from '../api/json.ts';
import { StatusError } from '../api/status.ts';
import { MAX_DEPTH, numberFrom, stringifyJson } from './json.ts';

/** YAML bodies are rare, so the library is loaded by the first one. */
function library(): typeof Yaml {
  return createRequire(import.meta.url)('yaml') as typeof Yaml;
}

/** Go's parser reads these as text, though YAML 1.1 has times and base-60 numbers. It also reads `0o17` and `1e3`. */
function tagsOfGo(tags: Yaml.Tags): Yaml.Tags {
  const kept = tags.filter(
    (tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || tag.format === 'TIME'),
  );
  const octal: Yaml.ScalarTag = {
    tag: 'tag:yaml.org,2002:int',
    default: true,
    test: /^0o[0-7]+$/,
    resolve: (text) => BigInt(text),
  };
  return [...kept, octal];
}

/** Reads the first document as kube-apiserver does: YAML 1.1, so `yes` is true and `010` is 8. Throws a 400. */
export function parseYaml(source: Buffer): Json {
  const yaml = library();
  const options = { version: '1.1', intAsBigInt: true, uniqueKeys: false, customTags: tagsOfGo } as const;
  const [document] = yaml.parseAllDocuments(source.toString(), options);
  const [error] = document?.errors ?? [];
  // The library's messages quote the body, so only the code and the line are passed on.
  if (error) throw new StatusError(400, `the body is not valid YAML: ${error.code} on line ${error.linePos?.[0].line}`);
  if (document === undefined) return null;
  yaml.visit(document, {
    Scalar(_key, scalar) {
      // The library takes a lone `.` or `e5` for a number, where Go has text.
      if (typeof scalar.value === 'number' && /^[-+]?(?:\.?$|\.?[eE])/.test(scalar.source ?? '0'))
        scalar.value = scalar.source;
    },
  });
  try {
    return toJson(document.toJS({ mapAsMap: true }), 0);
  } catch (cause) {
    throw cause instanceof StatusError
      ? cause
      : new StatusError(400, 'the YAML body has an alias that cannot be expanded');
  }
}

function toJson(value: unknown, depth: number): Json {
  if (depth > MAX_DEPTH) throw new StatusError(400, `the body is nested more than ${MAX_DEPTH} levels deep`);
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'bigint') return numberFrom(value.toString());
  if (typeof value === 'number' && Number.isFinite(value)) return value;
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (Array.isArray(value)) return value.map((item) => toJson(item, depth + 1));
  if (!(value instanceof Map)) throw new StatusError(400, 'the YAML body has a value that JSON cannot hold');
  const object: JsonObject = {};
  for (const [key, item] of value) {
    if (typeof key === 'object') throw new StatusError(400, 'the YAML body has a key that JSON cannot hold');
    put(object, String(key), toJson(item, depth + 1));
  }
  return object;
}

/** Block-style YAML that both 1.1 and 1.2 read as `value`. */
export function stringifyYaml(value: Json): string {
  const yaml = library();
  const exact: unknown = yaml.parse(stringifyJson(value), { intAsBigInt: true });
  return yaml.stringify(exact, { compat: 'yaml-1.1', lineWidth: 0 });
}
