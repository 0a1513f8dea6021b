import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';

import { formatRelease } from '../api/release.ts';
import { pathOf, resourceNameOf } from '../api/request.ts';
import type { StatusError } from '../api/status.ts';
import type { Client } from '../client/client.ts';
import { suggestRule } from '../client/suggest.ts';
import { fieldPath, formatPath, type Path } from '../merge/path.ts';
import type { Activity, WriteOutcome } from './activity.ts';
import type { Call } from './call.ts';

const MAX_LOGGED_PATHS = 100;
const MAX_LOGGED_TEXT = 256;

/** What the proxy says about its work, in the log and to `Activity`. It names paths, and never a value. */
export class Journal {
  readonly #logger: Logger;
  readonly #activity: Activity;
  readonly #said = new LRUCache<string, true>({ max: 2048 });

  constructor(logger: Logger, activity: Activity) {
    this.#logger = logger;
    this.#activity = activity;
  }

  request(client: Client, handling: 'pass' | 'write' | 'view', old: boolean): void {
    this.#activity.request(client, handling, old);
    const userAgent = client.userAgent.slice(0, MAX_LOGGED_TEXT);
    if (client.rule !== undefined || !this.#isNew(userAgent)) return;
    this.#logger.info(
      { userAgent, rule: suggestRule(userAgent) },
      'unidentified client: its writes are not protected until a clients rule gives its release',
    );
  }

  wrote(call: Call, outcome: WriteOutcome, kept: readonly Path[], status?: number): void {
    const stored = status === undefined || status < 300;
    const paths = stored ? [...new Set(kept.map(fieldPath))] : [];
    this.#activity.write(call.client, resourceNameOf(call.request), outcome, paths);
    if (outcome === 'refused') {
      return this.#logger.warn({ ...about(call), status, cause: 'the read of the object failed' }, 'refused a write');
    }
    if (outcome === 'forwarded' || (outcome === 'observed' && kept.length === 0)) return;
    const named = kept.slice(0, MAX_LOGGED_PATHS).map(formatPath);
    if (outcome === 'observed') this.#logger.warn({ ...about(call), atRisk: named }, 'this write loses fields');
    else this.#logger.info({ ...about(call), sentAs: outcome, status, kept: named }, 'rewrote a write');
  }

  refused(call: Call, error: StatusError, observing: boolean): void {
    this.#activity.write(call.client, resourceNameOf(call.request), observing ? 'observed' : 'refused', []);
    const fields = { ...about(call), status: error.code, cause: error.message };
    this.#logger.warn(fields, observing ? 'this write would have been refused' : 'refused a write');
  }

  surprises(call: Call, paths: readonly Path[]): void {
    const { userAgent } = call.client;
    const fresh = paths
      .slice(0, MAX_LOGGED_PATHS)
      .map(fieldPath)
      .filter((path) => this.#isNew(`${userAgent.slice(0, MAX_LOGGED_TEXT)}\n${path.slice(0, MAX_LOGGED_TEXT)}`));
    if (fresh.length === 0) return;
    this.#logger.warn({ ...about(call), sent: fresh }, 'this client knows fields that its release did not have');
  }

  dropped(call: Call, paths: readonly Path[]): void {
    this.#logger.warn(
      { ...about(call), dropped: paths.map(formatPath) },
      'the server refused restored status fields, so the write was sent again without them',
    );
  }

  /** A warning that would otherwise repeat with every request of a client's for a resource. */
  warnOnce(call: Call, message: string): void {
    const key = `${call.client.userAgent}\n${resourceNameOf(call.request)}`.slice(0, 2 * MAX_LOGGED_TEXT) + message;
    if (this.#isNew(key)) this.#logger.warn(about(call), message);
  }

  #isNew(key: string): boolean {
    if (this.#said.get(key)) return false;
    this.#said.set(key, true);
    return true;
  }
}

function about({ client, request }: Call): Record<string, string | undefined> {
  return {
    client: client.userAgent.slice(0, MAX_LOGGED_TEXT),
    release: client.release === undefined ? undefined : formatRelease(client.release),
    verb: request.verb,
    object: pathOf(request),
  };
}
