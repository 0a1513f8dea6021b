/**
 * Just enough HTTP/2 and protobuf to answer a kubelet's unary gRPC calls. Node's `http2` cannot: old gRPC sends the
 * socket's path as `:authority`, which it refuses.
 */
import hpack from 'hpack.js';
import { createServer } from 'node:net';
import type { Socket } from 'node:net';

/** A message to send, by field number. An array is a repeated field, and bytes may be a message that was received. */
export type Message = { [field: number]: Value | Value[] };
type Value = string | number | bigint | Uint8Array | Message;

const PREFACE_LENGTH = 24;
const FRAME_HEADER_LENGTH = 9;
const GRPC_PREFIX_LENGTH = 5;
const [DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE] = [0, 1, 4, 6, 8];
const [END_STREAM, ACK, END_HEADERS] = [1, 1, 4];

export function grpcServer(answer: (method: string, request: Buffer) => Message) {
  return createServer((socket) => {
    const decompressor = hpack.decompressor.create({ table: { size: 4096 } });
    const compressor = hpack.compressor.create({ table: { size: 4096 } });
    const calls = new Map<number, { method: string; body: Buffer[] }>();

    const send = (type: number, flags: number, stream: number, payload = Buffer.alloc(0)) =>
      socket.write(
        Buffer.concat([uint32(payload.length).subarray(1), Buffer.of(type, flags), uint32(stream), payload]),
      );
    const sendHeaders = (flags: number, stream: number, headers: Record<string, string>) => {
      compressor.write(Object.entries(headers).map(([name, value]) => ({ name, value })));
      send(HEADERS, END_HEADERS | flags, stream, compressor.read());
    };

    send(SETTINGS, 0, 0);
    readFrames(socket, (type, flags, stream, payload) => {
      if (type === SETTINGS && !(flags & ACK)) send(SETTINGS, ACK, 0);
      if (type === PING && !(flags & ACK)) send(PING, ACK, 0, payload);
      if (type === HEADERS) {
        decompressor.write(payload);
        decompressor.execute();
        for (let header = decompressor.read(); header; header = decompressor.read()) {
          if (header.name === ':path') calls.set(stream, { method: header.value.split('/').at(-1), body: [] });
        }
      }
      if (type !== DATA) return;
      if (payload.length > 0) send(WINDOW_UPDATE, 0, 0, uint32(payload.length));
      const call = calls.get(stream)!;
      call.body.push(payload);
      if (!(flags & END_STREAM)) return;
      calls.delete(stream);
      const reply = encode(answer(call.method, Buffer.concat(call.body).subarray(GRPC_PREFIX_LENGTH)));
      sendHeaders(0, stream, { ':status': '200', 'content-type': 'application/grpc' });
      send(DATA, 0, stream, Buffer.concat([Buffer.of(0), uint32(reply.length), reply]));
      sendHeaders(END_STREAM, stream, { 'grpc-status': '0' });
    });
  });
}

function readFrames(socket: Socket, onFrame: (type: number, flags: number, stream: number, payload: Buffer) => void) {
  let pending = Buffer.alloc(0);
  let at = PREFACE_LENGTH;
  socket.on('error', () => socket.destroy());
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= at + FRAME_HEADER_LENGTH) {
      const end = at + FRAME_HEADER_LENGTH + pending.readUIntBE(at, 3);
      if (pending.length < end) return;
      const payload = pending.subarray(at + FRAME_HEADER_LENGTH, end);
      onFrame(pending[at + 3], pending[at + 4], pending.readUInt32BE(at + 5), payload);
      [pending, at] = [pending.subarray(end), 0];
    }
  });
}

function uint32(value: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function varint(value: number | bigint) {
  const bytes = [];
  let rest = BigInt(value);
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.of(...bytes, Number(rest));
}

function encode(message: Message): Buffer {
  const parts = Object.entries(message).flatMap(([field, values]) =>
    [values].flat().flatMap((value) => {
      if (typeof value === 'number' || typeof value === 'bigint') return [varint(Number(field) << 3), varint(value)];
      const bytes = typeof value === 'string' || value instanceof Uint8Array ? Buffer.from(value) : encode(value);
      return [varint((Number(field) << 3) | 2), varint(bytes.length), bytes];
    }),
  );
  return Buffer.concat(parts);
}

/** The strings or messages at a path of field numbers. Numeric fields are passed over. */
export function fieldsAt(message: Buffer, field: number, ...deeper: number[]): Buffer[] {
  let at = 0;
  const readVarint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (message[at++] < 128) return value;
    }
  };
  const found = [];
  while (at < message.length) {
    const [tag, length] = [readVarint(), readVarint()];
    if ((tag & 7) !== 2) continue;
    if (tag >> 3 === field) found.push(message.subarray(at, at + length));
    at += length;
  }
  const [next, ...rest] = deeper;
  return next === undefined ? found : found.flatMap((inner) => fieldsAt(inner, next, ...rest));
}
