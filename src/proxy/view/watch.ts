import { objectAt, type JsonObject, stringAt } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { parseJson, stringifyJson } from '../../codec/json.ts';
import { decodeProtobuf, encodeProtobuf } from '../../codec/protobuf/object.ts';
import { decodeWatchEvent, encodeWatchEvent } from '../../codec/protobuf/watch.ts';
import { jsonFrames, protobufFrames, withLengthPrefix } from '../../codec/watch-frames.ts';
import type { Lens } from './lens.ts';

/** One whole event for each that arrives. One that the lens leaves alone keeps its bytes. */
export async function* jsonWatch(body: AsyncIterable<Buffer>, lens: Lens): AsyncGenerator<Buffer> {
  for await (const frame of jsonFrames(body)) {
    const event = frame.length === 1 ? null : parseJson(frame);
    const [type, object] = [stringAt(event, 'type') ?? '', objectAt(event, 'object')];
    const shown = object && show(type, object, lens);
    yield shown === undefined || shown === object ? frame : Buffer.from(`${stringifyJson({ type, object: shown })}\n`);
  }
}

export async function* protobufWatch(
  body: AsyncIterable<Buffer>,
  lens: Lens,
  serverRelease: Release,
): AsyncGenerator<Buffer> {
  for await (const frame of protobufFrames(body)) {
    const event = decodeWatchEvent(frame);
    const object = decodeProtobuf(event.object, serverRelease);
    const shown = show(event.type, object, lens);
    yield withLengthPrefix(
      shown === object ? frame : encodeWatchEvent(event.type, encodeProtobuf(shown, lens.readerRelease)),
    );
  }
}

function show(type: string, object: JsonObject, lens: Lens): JsonObject {
  if (type === 'ERROR') return object;
  return type === 'BOOKMARK' ? lens.renamed(object) : lens.document(object);
}
