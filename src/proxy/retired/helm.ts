import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';

import type { Release } from '../../api/release.ts';
import { apiVersionOf, pathOf } from '../../api/request.ts';
import { StatusError } from '../../api/status.ts';
import { MEDIA_TYPES } from '../../codec/encoding.ts';
import { stringifyJson } from '../../codec/json.ts';
import { warningText } from '../../report/warnings.ts';
import { type Arrival, type Hook, type Interception, type Reply, warningHeader } from '../context.ts';

/** Between the two gets, Helm only updates the release's other objects. */
const REMEMBER_MS = 5 * 60_000;
const MAX_OBJECTS = 10_000;
const MAX_PATH = 512;

/** The API versions in which one caller got one object, the last time and the time before. */
interface Gets {
  readonly last: string;
  readonly previous: string | undefined;
}

/**
 * Stops Helm from deleting an object that a chart has only moved to another API version.
 *
 * Suppose that a release's record has a Deployment in `extensions/v1beta1`, and the new chart has it in `apps/v1`. From
 * 3.17.1, Helm takes those for two objects. It gets and updates the new one, then gets and deletes the old one, and reports
 * success. Without the proxy that upgrade fails and deletes nothing. So a DELETE that follows such a pair of gets is answered
 * with 404, which Helm takes for done. Up to 4.2, `helm uninstall` gets nothing before it deletes.
 */
export class HelmMoves implements Hook {
  readonly #logger: Logger;
  readonly #gets = new LRUCache<string, Gets>({ max: MAX_OBJECTS, ttl: REMEMBER_MS });

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  concerns({ client, request }: Arrival): boolean {
    if (client.name !== 'Helm' || request === undefined || request.group === '') return false;
    return (request.verb === 'get' || request.verb === 'delete') && request.subresource === undefined;
  }

  intercept({ context, request }: Arrival, _: Release, { conversion }: Interception): Promise<Interception> {
    // Only `helm status` asks for tables, and an uninstall may well follow it.
    if (request === undefined || /\bas=Table\b/.test(context.headers.accept ?? '')) return Promise.resolve({});
    // Two versions have the same served path only if one of them is converted.
    const object = pathOf(conversion?.target ?? request).slice(0, MAX_PATH);
    const [key, version] = [`${context.callerKey} ${object}`, apiVersionOf(request).slice(0, MAX_PATH)];
    const { last, previous = last } = this.#gets.get(key) ?? {};
    if (request.verb === 'get') this.#gets.set(key, { last: version, previous: last });
    else this.#gets.delete(key);
    if (request.verb === 'get' || last !== version || previous === version) return Promise.resolve({});

    this.#logger.warn({ object, from: version, to: previous }, 'kept an object that Helm moved to another API version');
    const message =
      `did not delete ${request.resource} ${request.name} in ${version}, because it is the same object that Helm has ` +
      `just read in ${previous}. If the chart no longer has it, delete it with kubectl`;
    return Promise.resolve({ reply: notFound(message) });
  }
}

/** Helm says nothing of a 404, but prints a `Warning`. */
function notFound(message: string): Reply {
  const headers = { 'content-type': MEDIA_TYPES.json, warning: warningHeader(warningText(message)) };
  return { status: 404, headers, body: Buffer.from(stringifyJson(new StatusError(404, message).toStatus())) };
}
