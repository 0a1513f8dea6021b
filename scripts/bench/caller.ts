import { Pool, type Dispatcher } from 'undici';

import { MERGE_PATCH, type Document } from '../cluster/client.ts';
import type { Endpoint } from '../cluster/kubeconfig.ts';

export const OLD_CLIENT = 'kube-controller-manager/v1.15.4 (linux/amd64) kubernetes/67d2fcf';
export const CURRENT_CLIENT = 'kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/df11db1';

/** A client that keeps its connections open, as agents do. */
export class Caller {
  readonly #pool: Pool;
  readonly #headers: Record<string, string>;

  constructor({ url, ca }: Endpoint, token: string, userAgent: string) {
    this.#pool = new Pool(url, { connect: { ca }, bodyTimeout: 0, keepAliveTimeout: 60_000 });
    this.#headers = { authorization: `Bearer ${token}`, 'user-agent': userAgent };
  }

  /** Resolves at the headers. */
  open(method: string, path: string, body?: string, accept = 'application/json'): Promise<Dispatcher.ResponseData> {
    const type = method === 'PATCH' ? MERGE_PATCH : 'application/json';
    const headers = { ...this.#headers, accept, ...(body !== undefined && { 'content-type': type }) };
    return this.#pool.request({ method, path, headers, body });
  }

  /** The answer's text. Throws unless it is a success, so that no refusal is ever timed. */
  async text(method: string, path: string, body?: string): Promise<string> {
    const answer = await this.open(method, path, body);
    const text = await answer.body.text();
    if (answer.statusCode >= 300) throw new Error(`${method} ${path} gave ${answer.statusCode}: ${text.slice(0, 300)}`);
    return text;
  }

  async json(method: string, path: string, body?: unknown): Promise<Document> {
    return JSON.parse(await this.text(method, path, JSON.stringify(body)));
  }

  stop(): Promise<void> {
    return this.#pool.destroy();
  }
}

/** Runs `step` `count` times, `width` at a time. */
export async function repeat(
  count: number,
  width: number,
  step: (index: number, lane: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const lanes = Array.from({ length: width }, async (_, lane) => {
    while (next < count) await step(next++, lane);
  });
  await Promise.all(lanes);
}
