/** A plain HTTP client for the Kubernetes API. It sends exactly what it is given, and shares no code with the proxy. */
import http from 'node:http';
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import type { Credentials, Endpoint } from './kubeconfig.ts';

/** Parsed JSON, read without checks: a wrong guess about its shape fails the test that made it. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Document = any;

export interface RequestOptions extends Credentials {
  /** No header by default, which makes an unidentified client. */
  userAgent?: string;
  /** JSON by default; for a PATCH, a merge patch. */
  contentType?: string;
  accept?: string;
  headers?: OutgoingHttpHeaders;
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  bytes: Buffer;
  text: string;
  /** Undefined unless the body is plain JSON. */
  json: Document;
}

export interface Watch {
  status: number;
  headers: IncomingHttpHeaders;
  /** The next JSON event that `matches`; undefined at the end of the stream. */
  next(matches?: (event: Document) => boolean): Promise<Document>;
  close(): void;
}

export const MERGE_PATCH = 'application/merge-patch+json';
export const STRATEGIC_PATCH = 'application/strategic-merge-patch+json';
export const JSON_PATCH = 'application/json-patch+json';
export const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** A body that is a string or bytes is sent as it is, and any other as JSON. */
export class Client {
  readonly #endpoint: Endpoint;
  readonly #defaults: RequestOptions;

  constructor(endpoint: Endpoint, defaults: RequestOptions = {}) {
    this.#endpoint = endpoint;
    this.#defaults = defaults;
  }

  /** The same client with other defaults. */
  with(options: RequestOptions): Client {
    return new Client(this.#endpoint, { ...this.#defaults, ...options });
  }

  get(path: string, options?: RequestOptions): Promise<Reply> {
    return this.request('GET', path, undefined, options);
  }

  post(path: string, body: unknown, options?: RequestOptions): Promise<Reply> {
    return this.request('POST', path, body, options);
  }

  put(path: string, body: unknown, options?: RequestOptions): Promise<Reply> {
    return this.request('PUT', path, body, options);
  }

  patch(path: string, body: unknown, options?: RequestOptions): Promise<Reply> {
    return this.request('PATCH', path, body, options);
  }

  delete(path: string, body?: unknown, options?: RequestOptions): Promise<Reply> {
    return this.request('DELETE', path, body, options);
  }

  /** The object at `path`. Throws unless the server gives it. */
  async read(path: string, options?: RequestOptions): Promise<Document> {
    return succeeded(await this.get(path, options));
  }

  /** The object as it was stored. Throws unless the server takes it. */
  async create(collection: string, object: unknown, options?: RequestOptions): Promise<Document> {
    return succeeded(await this.post(collection, object, options));
  }

  /** Sends a patch and gives the object as it was stored. Throws unless the server takes it. */
  async change(path: string, patch: unknown, options?: RequestOptions): Promise<Document> {
    return succeeded(await this.patch(path, patch, options));
  }

  async request(method: string, path: string, body?: unknown, options?: RequestOptions): Promise<Reply> {
    const response = await this.open(method, path, body, options);
    const bytes = await buffer(response);
    const { headers } = response;
    const isJson = bytes.length > 0 && headers['content-type']?.includes('json') && !headers['content-encoding'];
    return {
      status: response.statusCode ?? 0,
      headers,
      bytes,
      text: bytes.toString(),
      get json() {
        return isJson ? JSON.parse(bytes.toString()) : undefined;
      },
    };
  }

  /** `path` carries its own `?watch=1`. */
  async watch(path: string, options?: RequestOptions): Promise<Watch> {
    const response = await this.open('GET', path, undefined, options);
    const reader = createInterface({ input: response }).on('error', () => {});
    const lines = reader[Symbol.asyncIterator]();
    response.once('close', () => reader.close());
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      async next(matches = () => true) {
        for (let line = await lines.next(); !line.done; line = await lines.next()) {
          const event: Document = JSON.parse(line.value);
          if (matches(event)) return event;
        }
        return undefined;
      },
      close: () => void response.destroy(),
    };
  }

  /** The response as soon as its headers arrive, on a connection of its own. */
  open(method: string, path: string, body?: unknown, options?: RequestOptions): Promise<IncomingMessage> {
    const { token, cert, key, userAgent, contentType, accept, headers } = { ...this.#defaults, ...options };
    const isRaw = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
    const payload = isRaw ? body : JSON.stringify(body);
    const allHeaders = Object.entries({
      authorization: token && `Bearer ${token}`,
      'user-agent': userAgent,
      accept,
      ...(payload !== undefined && {
        'content-type': contentType ?? (method === 'PATCH' ? MERGE_PATCH : 'application/json'),
        'content-length': Buffer.byteLength(payload),
      }),
      ...headers,
    }).filter(([, value]) => value !== undefined && value !== '');

    const { url, ca } = this.#endpoint;
    const settings = { method, path, headers: Object.fromEntries(allHeaders), agent: false, ca, cert, key };
    const request = url.startsWith('unix:')
      ? http.request({ ...settings, socketPath: url.slice('unix:'.length) })
      : (url.startsWith('https:') ? https : http).request(url, settings);
    return new Promise((resolve, reject) => request.on('response', resolve).on('error', reject).end(payload));
  }
}

/** The body of a 2xx reply. Throws the server's message for any other. */
export function succeeded(reply: Reply): Document {
  if (reply.status >= 300) throw new Error(`the server answered ${reply.status}: ${reply.json?.message ?? reply.text}`);
  return reply.json;
}
