/** From a message's bytes to what Go's JSON would be. */
import { isObject, type Json, type JsonObject, put } from '../../api/json.ts';
import { StatusError } from '../../api/status.ts';
import { MAX_DEPTH } from '../json.ts';
import { type InlinedStruct, type Layout, type Message, type Table, UNKNOWN_FIELDS, type WireField } from './layout.ts';
import { DELIMITED, malformed, Reader, tagOf } from './reader.ts';
import { written } from './writer.ts';

const NO_BYTES = Buffer.alloc(0);

/** Adds the fields in `bytes` to `object`, and returns it. Throws a 400 for bytes that Go would refuse. */
export function decodeMessage(bytes: Buffer, message: Message, object: JsonObject = {}): JsonObject {
  return new Decoder(bytes).decode(message, object);
}

class Decoder {
  readonly #reader: Reader;
  /** Each struct's unknown fields so far, as Latin-1: a string grows without being copied. */
  #unknown: Map<JsonObject, string> | undefined;

  constructor(bytes: Buffer) {
    this.#reader = new Reader(bytes);
  }

  decode(message: Message, object: JsonObject): JsonObject {
    this.#keep(object, this.#fields(message.table(), object, 1));
    for (const [struct, bytes] of this.#unknown ?? []) struct[UNKNOWN_FIELDS] = btoa(bytes);
    return object;
  }

  #keep(object: JsonObject, unknown: string): void {
    if (unknown === '') return;
    this.#unknown ??= new Map();
    this.#unknown.set(object, (this.#unknown.get(object) ?? '') + unknown);
  }

  /** Reads to the end of the message, and returns the fields that are not in the table. */
  #fields(table: Table, object: JsonObject, depth: number): string {
    if (depth > MAX_DEPTH) throw new StatusError(400, `the body is nested more than ${MAX_DEPTH} levels deep`);
    const reader = this.#reader;
    let unknown = '';
    while (!reader.done) {
      const start = reader.position;
      const tag = reader.tag();
      const field = table.byNumber[tag >>> 3];
      if (field === undefined) {
        reader.skip(tag);
        unknown += reader.bytes.toString('latin1', start, reader.position);
      } else if (field.count === 'inlined') unknown += this.#inlined(field, tag, object, depth);
      else if (field.count === 'list') this.#items(field, tag, object, depth + 1);
      else if (field.count === 'map') this.#entry(field, tag, object, depth + 1);
      else this.#single(field, tag, object, depth);
    }
    for (const name of table.nullable) object[name] ??= null;
    return unknown;
  }

  /** Unknown fields come back wrapped as a second copy of the struct, which every reader merges with the first. */
  #inlined({ number, layout }: InlinedStruct, tag: number, object: JsonObject, depth: number): string {
    const outer = this.#enter(tag);
    const unknown = this.#fields(layout.table(), object, depth);
    this.#reader.leave(outer);
    return unknown && written((writer) => writer.header(number, unknown.length)).toString('latin1') + unknown;
  }

  #single({ name, layout, omitted }: WireField, tag: number, object: JsonObject, depth: number): void {
    const earlier = object[name];
    const value = this.#value(layout, tag, depth, earlier);
    if (value !== omitted) object[name] = value;
    else if (earlier !== undefined) delete object[name];
  }

  #items({ name, layout }: WireField, tag: number, object: JsonObject, depth: number): void {
    if (layout.is === 'message' || layout.wireType === DELIMITED || (tag & 7) !== DELIMITED) {
      ((object[name] ??= []) as Json[]).push(this.#value(layout, tag, depth));
      return;
    }
    const outer = this.#enter(tag);
    while (!this.#reader.done) ((object[name] ??= []) as Json[]).push(layout.read(this.#reader));
    this.#reader.leave(outer);
  }

  #entry({ name, layout }: WireField, tag: number, object: JsonObject, depth: number): void {
    const reader = this.#reader;
    const outer = this.#enter(tag);
    let key = '';
    let value: Json | undefined;
    while (!reader.done) {
      const part = reader.tag();
      if (part === tagOf(1, DELIMITED)) key = reader.string();
      else if (part >>> 3 === 2) value = this.#value(layout, part, depth);
      else if (part >>> 3 === 1) throw wrongWireType(part);
      else reader.skip(part);
    }
    reader.leave(outer);
    put((object[name] ??= {}) as JsonObject, key, value === undefined ? zeroOf(layout) : value);
  }

  /** A struct that comes twice is merged into the `earlier` one. */
  #value(layout: Layout, tag: number, depth: number, earlier?: Json): Json {
    if (layout.is === 'primitive') {
      if ((tag & 7) !== layout.wireType) throw wrongWireType(tag);
      return layout.read(this.#reader);
    }
    const object = layout.form === undefined && isObject(earlier) ? earlier : {};
    const outer = this.#enter(tag);
    // A form is no level of its own in JSON. None holds itself but through a struct or a map, which count.
    const unknown = this.#fields(layout.table(), object, layout.form === undefined ? depth + 1 : depth);
    this.#reader.leave(outer);
    if (layout.form !== undefined) return layout.form.toJson(object);
    this.#keep(object, unknown);
    return object;
  }

  #enter(tag: number): number {
    if ((tag & 7) !== DELIMITED) throw wrongWireType(tag);
    return this.#reader.enter();
  }
}

function zeroOf(layout: Layout): Json {
  if (layout.is === 'primitive') return layout.zero;
  return layout.form === undefined ? decodeMessage(NO_BYTES, layout) : layout.form.toJson({});
}

function wrongWireType(tag: number): StatusError {
  return malformed(`field ${tag >>> 3} has wire type ${tag & 7}`);
}
