import { isObject, type Json, type JsonObject, objectAt, stringAt, withValue } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { apiVersionOf } from '../../api/request.ts';
import { withoutUnnamedFields } from '../../codec/encoding.ts';
import type { Call } from '../call.ts';

export function needsLens({ views, translation }: Call): boolean {
  return views.length > 0 || translation !== undefined;
}

/**
 * Applies a call's translation and views to whatever shape the server answers in. Each method returns its argument if
 * nothing changes.
 */
export class Lens {
  readonly #call: Call;
  /** The release to encode protobuf for. Between versions, field numbers differ. */
  readonly readerRelease: Release;

  constructor(call: Call) {
    this.#call = call;
    this.readerRelease = (call.translation && call.client.release) ?? call.serverRelease;
  }

  /** The answer to a get or a write, or the object of a watch event. */
  document(object: JsonObject): JsonObject {
    if (object['kind'] === 'Status' && object['apiVersion'] === 'v1') return object;
    const { rows } = object;
    if (!isMeta(object)) return this.#whole(object);
    if (object['kind'] !== 'Table') return this.#metadataOnly(object);
    return this.list(Array.isArray(rows) ? { ...object, rows: rows.map((row) => this.#row(row)) } : object);
  }

  /** A list or table without its items. */
  list(list: JsonObject): JsonObject {
    if (list['kind'] === 'Status') return list;
    return this.#call.views.reduce((shown, view) => view.list?.(shown) ?? shown, this.renamed(list));
  }

  /** An element of `list[key]`. */
  item(item: Json, list: JsonObject, key: string): Json {
    if (key === 'rows') return this.#row(item);
    if (!isObject(item)) return item;
    return isMeta(list) || isMeta(item) ? this.#metadataOnly(item) : this.#whole(item);
  }

  /** For what carries the kind's name and none of its content, such as a bookmark. */
  renamed(object: JsonObject): JsonObject {
    const { translation, request } = this.#call;
    if (translation === undefined || object['apiVersion'] !== apiVersionOf(translation.target)) return object;
    return withValue(object, ['apiVersion'], apiVersionOf(request));
  }

  #whole(object: JsonObject): JsonObject {
    const { translation, views } = this.#call;
    const translated = translation === undefined ? object : translation.toClient(withoutUnnamedFields(object));
    return views.reduce((shown, view) => view.object(shown), translated);
  }

  #metadataOnly(object: JsonObject): JsonObject {
    return this.#call.views.reduce((shown, view) => view.metadataOnly?.(shown) ?? shown, object);
  }

  #row(row: Json): Json {
    const object = objectAt(row, 'object');
    return isObject(row) && object !== undefined ? withValue(row, ['object'], this.document(object)) : row;
  }
}

function isMeta(object: JsonObject): boolean {
  return stringAt(object, 'apiVersion')?.startsWith('meta.k8s.io/') ?? false;
}
