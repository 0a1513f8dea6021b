/** Lists in Kubernetes protobuf, an item at a time, so that a large one is never held decoded. */
import type { JsonObject } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { StatusError } from '../../api/status.ts';
import type { KindName } from '../../schema/catalog.ts';
import { kindMessage } from './compile.ts';
import { decodeMessage } from './decode.ts';
import { encodeMessage } from './encode.ts';
import { ENVELOPE_END, kindNameOf, openEnvelope, writeEnvelopeStart } from './envelope.ts';
import type { Message } from './layout.ts';
import { DELIMITED, Reader, tagOf } from './reader.ts';
import { written } from './writer.ts';

export interface SplitList {
  /** Without `items`. */
  readonly list: JsonObject;
  /** Decoded as they are asked for, so a malformed one throws only then. They have no `apiVersion` or `kind`. */
  readonly items: Iterable<JsonObject>;
}

export interface ListWriter {
  add(item: JsonObject): void;
  /** The envelope, in pieces to be sent in order. */
  finish(): Buffer[];
}

/** The kind that an envelope names. Nothing else is decoded, and the kind need not be in the schema. */
export function peekProtobufKind(bytes: Buffer): KindName {
  const { apiVersion, kind } = openEnvelope(bytes);
  return { apiVersion, kind };
}

export function splitProtobufList(bytes: Buffer, release: Release): SplitList {
  const { apiVersion, kind, raw } = openEnvelope(bytes);
  const { message, number, item } = listLayout({ apiVersion, kind }, release);
  const itemTag = tagOf(number, DELIMITED);

  const { items: _none, ...list } = decodeMessage(withoutField(raw, itemTag), message, { kind, apiVersion });
  function* items(): Generator<JsonObject> {
    for (const reader = new Reader(raw); !reader.done;) {
      const tag = reader.tag();
      if (tag === itemTag) yield decodeMessage(reader.slice(), item);
      else reader.skip(tag);
    }
  }
  return { list, items: { [Symbol.iterator]: items } };
}

/** Any `items` in `list` are ignored. */
export function protobufListWriter(list: JsonObject, release: Release): ListWriter {
  const name = kindNameOf(list);
  const { message, number, item: itemMessage } = listLayout(name, release);
  const pieces = [written((writer) => encodeMessage(writer, message, { ...list, items: null }))];
  return {
    add(item) {
      pieces.push(
        written((writer) => {
          encodeMessage(writer, itemMessage, item);
          writer.header(number, writer.length);
        }),
      );
    },
    finish() {
      const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
      return [written((writer) => writeEnvelopeStart(writer, name, length)), ...pieces, Buffer.from(ENVELOPE_END)];
    },
  };
}

function listLayout(name: KindName, release: Release): { message: Message; number: number; item: Message } {
  const message = kindMessage(name.apiVersion, name.kind, release);
  const items = message.table().byName.get('items');
  if (items?.count !== 'list' || items.layout.is !== 'message' || items.layout.form !== undefined) {
    throw new StatusError(400, `${name.kind} is not a list of one kind`);
  }
  return { message, number: items.number, item: items.layout };
}

function withoutField(bytes: Buffer, unwanted: number): Buffer {
  const kept: Buffer[] = [];
  for (const reader = new Reader(bytes); !reader.done;) {
    const start = reader.position;
    const tag = reader.tag();
    reader.skip(tag);
    if (tag !== unwanted) kept.push(bytes.subarray(start, reader.position));
  }
  return Buffer.concat(kept);
}
