import { objectAt, type JsonObject, stringAt } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { parseJson, stringifyJson } from '../../codec/json.ts';
import { ValueCounter } from '../../codec/limits.ts';
import { decodeProtobuf, encodeProtobuf } from '../../codec/protobuf/object.ts';
import { decodeWatchEvent, encodeWatchEvent } from '../../codec/protobuf/watch.ts';
import { jsonFrames, protobufFrames, withLengthPrefix } from '../../codec/watch-frames.ts';
import type { ResponseTransformer } from '../../skew/read.ts';

/** One whole event for each that arrives. One that the transformer leaves alone keeps its bytes. */
export async function* jsonWatch(
  body: AsyncIterable<Buffer>,
  transformer: ResponseTransformer,
): AsyncGenerator<Buffer> {
  for await (const frame of jsonFrames(body)) {
    const event = frame.length === 1 ? null : parseJson(frame, ValueCounter.unlimited());
    const [type, object] = [stringAt(event, 'type') ?? '', objectAt(event, 'object')];
    const shown = object && show(type, object, transformer);
    yield shown === undefined || shown === object ? frame : Buffer.from(`${stringifyJson({ type, object: shown })}\n`);
  }
}

export async function* protobufWatch(
  body: AsyncIterable<Buffer>,
  transformer: ResponseTransformer,
  serverRelease: Release,
): AsyncGenerator<Buffer> {
  for await (const frame of protobufFrames(body)) {
    const event = decodeWatchEvent(frame);
    const object = decodeProtobuf(event.object, serverRelease, ValueCounter.unlimited());
    const shown = show(event.type, object, transformer);
    yield withLengthPrefix(
      shown === object ? frame : encodeWatchEvent(event.type, encodeProtobuf(shown, transformer.readerRelease)),
    );
  }
}

function show(type: string, object: JsonObject, transformer: ResponseTransformer): JsonObject {
  if (type === 'ERROR') return object;
  return type === 'BOOKMARK' ? transformer.renamed(object) : transformer.document(object);
}
