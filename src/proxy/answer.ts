import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';

import type { JsonObject } from '../api/json.ts';
import type { Release } from '../api/release.ts';
import { messageOf, StatusError } from '../api/status.ts';
import { decodeObject, encodingOf, MEDIA_TYPES } from '../codec/encoding.ts';
import type { Identity, Upstream, UpstreamResponse } from '../upstream/upstream.ts';
import { isGzipped, plainBody, readWhole } from './body.ts';
import { type Call, targetOf } from './call.ts';

/** An answer of the server's, read whole. */
export interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Without its content encoding. */
  readonly body: Buffer;
  /** The body as it came, if that was gzipped. */
  readonly gzipped: Buffer | undefined;
}

/** What to send in place of the caller's request. What is left out stays as the caller sent it. */
export interface Outgoing {
  readonly method?: string;
  readonly contentType?: string;
  readonly body?: Buffer;
  readonly dryRun?: true;
}

export function succeeded({ status }: Pick<Answer, 'status'>): boolean {
  return status >= 200 && status < 300;
}

export async function readAnswer(response: UpstreamResponse): Promise<Answer> {
  const { 'content-encoding': _encoding, 'content-length': _length, ...headers } = response.headers;
  const raw = await readWhole(response.body);
  if (!isGzipped(response)) return { status: response.status, headers, body: raw, gzipped: undefined };
  const body = await readWhole(plainBody({ ...response, body: Readable.from([raw]) }));
  return { status: response.status, headers, body, gzipped: raw };
}

/** Sends the call, or a stand-in for it, with the caller's own headers and identity. */
export function sendCall(upstream: Upstream, call: Call, outgoing: Outgoing = {}): Promise<UpstreamResponse> {
  const headers = { ...call.incoming.headers };
  if (outgoing.contentType !== undefined) headers['content-type'] = outgoing.contentType;
  if (call.views.length > 0 || call.translation !== undefined) {
    // A view needs an answer that it can read, and every client that offers CBOR reads JSON too.
    headers.accept = headers.accept?.replaceAll(/application\/cbor(?:-seq)?/g, MEDIA_TYPES.json);
  }
  const target = targetOf(call);
  return upstream.send({
    method: outgoing.method ?? call.incoming.method ?? 'GET',
    target: outgoing.dryRun ? `${target}${target.includes('?') ? '&' : '?'}dryRun=All` : target,
    headers,
    body: outgoing.body,
    identity: call.identity,
    signal: call.signal,
  });
}

/** Who a request of the proxy's own is made for. The proxy never asks with more rights than a caller's. */
export interface Asker {
  readonly identity: Identity;
  readonly userAgent: string;
  readonly signal?: AbortSignal | undefined;
}

/** Asks for JSON: with a GET, or with a POST if there is a body. */
export function ask(upstream: Upstream, asker: Asker, target: string, body?: JsonObject): Promise<UpstreamResponse> {
  const headers: IncomingHttpHeaders = { accept: MEDIA_TYPES.json };
  if (asker.userAgent !== '') headers['user-agent'] = asker.userAgent;
  if (body !== undefined) headers['content-type'] = MEDIA_TYPES.json;
  return upstream.send({
    method: body === undefined ? 'GET' : 'POST',
    target,
    headers,
    body: body && Buffer.from(JSON.stringify(body)),
    identity: asker.identity,
    signal: asker.signal,
  });
}

/** The object in an answer. One that cannot be read is the server's fault, not the caller's. */
export function objectOf(answer: Answer, serverRelease: Release): JsonObject {
  try {
    return decodeObject(answer.body, encodingOf(answer.headers['content-type']) ?? 'json', serverRelease);
  } catch (cause) {
    throw new StatusError(502, `cannot read the API server's answer: ${messageOf(cause)}`, { cause });
  }
}

/** The Status in a failure, if there is one. */
export function statusOf(answer: Answer, serverRelease: Release): JsonObject | undefined {
  try {
    const status = objectOf(answer, serverRelease);
    return status['kind'] === 'Status' ? status : undefined;
  } catch {
    return undefined;
  }
}
