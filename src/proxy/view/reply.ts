import { once } from 'node:events';
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { promisify } from 'node:util';
import { constants, createGzip, gzip } from 'node:zlib';

import { type JsonObject, listAt } from '../../api/json.ts';
import { encodeObject, encodingOf } from '../../codec/encoding.ts';
import type { UpstreamResponse } from '../../upstream/upstream.ts';
import { type Answer, objectOf, readAnswer, statusOf, succeeded } from '../answer.ts';
import { type Budget, isGzipped, plainBody } from '../body.ts';
import type { Call } from '../call.ts';
import { Lens, needsLens } from './lens.ts';
import { jsonList, protobufList } from './list.ts';
import { jsonWatch, protobufWatch } from './watch.ts';

/** kube-apiserver's own level. The flush lets each watch event out at once. */
const GZIP = { level: 1, flush: constants.Z_SYNC_FLUSH };

/** Gives the caller an answer that was read whole, through its lens, in the encoding that it asked for. */
export async function replyWhole(call: Call, answer: Answer): Promise<void> {
  const shown = needsLens(call) ? shownBody(call, answer) : answer.body;
  let body = answer.gzipped ?? shown;
  if (answer.gzipped !== undefined && shown !== answer.body) body = await promisify(gzip)(shown, GZIP);
  if (call.response.destroyed || call.response.headersSent) return;
  const headers = { ...headersFor(call, answer.headers, answer.gzipped !== undefined), 'content-length': body.length };
  call.response.writeHead(answer.status, headers).end(body);
}

/** Gives the caller a list or a watch, through its lens, no faster than it reads. */
export async function replyStream(call: Call, upstream: UpstreamResponse, budget: Budget): Promise<void> {
  const { response, serverRelease } = call;
  const encoding = readableEncoding(call, upstream.headers);
  if (!succeeded(upstream) || encoding === 'yaml') return replyWhole(call, await readAnswer(upstream));

  const lens = new Lens(call);
  const body = plainBody(upstream) as AsyncIterable<Buffer>;
  const isWatch = call.request.verb === 'watch';
  let chunks = body;
  if (encoding === 'json') chunks = isWatch ? jsonWatch(body, lens) : jsonList(body, lens);
  else if (encoding === 'protobuf' && isWatch) chunks = protobufWatch(body, lens, serverRelease);
  else if (encoding === 'protobuf') chunks = await protobufList(body, lens, serverRelease, budget.account(response));

  response.writeHead(upstream.status, headersFor(call, upstream.headers, isGzipped(upstream)));
  if (isWatch) response.flushHeaders();
  for await (const chunk of isGzipped(upstream) ? gzipped(chunks) : chunks) {
    // A watch can be ended from outside, at shutdown or to make its client list again.
    if (response.writableEnded) return;
    if (!response.write(chunk)) await once(response, 'drain', { signal: call.signal });
  }
  response.end();
}

function gzipped(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  // A failure destroys the last stream with its error, which is how the reader learns of it.
  return pipeline(Readable.from(chunks, { objectMode: false }), createGzip(GZIP), () => {});
}

/** An aggregated API's protobuf has no schema here, so it passes as it is. */
function readableEncoding(call: Call, headers: IncomingHttpHeaders): ReturnType<typeof encodingOf> {
  const encoding = headers['content-type'] === undefined ? undefined : encodingOf(headers['content-type']);
  return encoding === 'protobuf' && call.kind === undefined ? undefined : encoding;
}

function shownBody(call: Call, answer: Answer): Buffer {
  const encoding = readableEncoding(call, answer.headers);
  if (encoding === undefined || answer.body.length === 0) return answer.body;
  if (!succeeded(answer)) {
    const status = call.translation && statusOf(answer, call.serverRelease);
    const explained = status && call.translation?.explain(status);
    return explained === undefined ? answer.body : encodeObject(explained, encoding, call.serverRelease);
  }
  const lens = new Lens(call);
  const object = objectOf(answer, call.serverRelease);
  const isList = call.request.verb === 'list' || call.request.verb === 'deletecollection';
  const shown = isList && 'items' in object ? shownList(object, lens) : lens.document(object);
  return shown === object ? answer.body : encodeObject(shown, encoding, lens.readerRelease);
}

function shownList(list: JsonObject, lens: Lens): JsonObject {
  const { items: _items, ...members } = list;
  return { ...lens.list(members), items: listAt(list, 'items').map((item) => lens.item(item, members, 'items')) };
}

function headersFor(call: Call, from: IncomingHttpHeaders, compressed: boolean): OutgoingHttpHeaders {
  const { 'content-length': _length, 'content-encoding': _encoding, ...rest } = from;
  const headers: Record<string, string | string[] | undefined> = rest;
  if (compressed) headers['content-encoding'] = 'gzip';
  if (call.warnings.size > 0)
    headers.warning = [...[from.warning ?? []].flat(), ...[...call.warnings].map(warningHeader)];
  return headers;
}

/** RFC 7234 section 5.5, with the code that Kubernetes uses. The text can hold a caller's, so it is cut to ASCII. */
function warningHeader(text: string): string {
  const printable = text.slice(0, 1024).replaceAll(/[^ -~]/g, '?');
  return `299 - "kube-skew-proxy: ${printable.replaceAll(/["\\]/g, '\\$&')}"`;
}
