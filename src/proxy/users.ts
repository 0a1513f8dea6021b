import { LRUCache } from 'lru-cache';

import { stringAt } from '../api/json.ts';
import { StatusError } from '../api/status.ts';
import { parseJson } from '../codec/json.ts';
import { ask } from '../upstream/ask.ts';
import { bufferResponse, succeeded } from '../upstream/response.ts';
import type { Identity, Upstream } from '../upstream/upstream.ts';
import type { RequestContext } from './context.ts';

const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';

/**
 * Finds a caller's name, for the `clients` rules that have a `user`. The name only picks a rule and grants nothing, so
 * a service account's token is taken at its word: if it is forged, the server refuses the request.
 */
export class UserNames {
  readonly #upstream: Upstream;
  readonly #known = new LRUCache<string, { name: string | undefined }>({ max: 1024, ttl: 10 * 60_000 });

  constructor(upstream: Upstream) {
    this.#upstream = upstream;
  }

  async nameOf(context: RequestContext, userAgent: string): Promise<string | undefined> {
    const { identity } = context;
    const impersonated = identity.headers['impersonate-user'];
    if (typeof impersonated === 'string') return impersonated;
    const evident = identity.user ?? serviceAccountOf(identity);
    if (evident !== undefined) return evident;

    const key = context.callerKey;
    const known = this.#known.get(key);
    if (known !== undefined) return known.name;
    const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
    const answer = await bufferResponse(await ask(this.#upstream, { identity, userAgent }, REVIEWS, review));
    if (answer.status === 401) throw new StatusError(401, "the API server does not accept the caller's credentials");
    // Servers before 1.28 have no such review, and anonymous callers may not ask. Any other failure will pass, and
    // going on without the name could pass an old client's write through unprotected.
    if (!succeeded(answer) && answer.status !== 403 && answer.status !== 404) {
      throw new StatusError(503, `cannot learn the caller's name: the API server answered ${answer.status}`, {
        retryAfter: 1,
      });
    }
    const name = succeeded(answer) ? stringAt(parseJson(answer.body), 'status', 'userInfo', 'username') : undefined;
    this.#known.set(key, { name });
    return name;
  }
}

function serviceAccountOf({ headers }: Identity): string | undefined {
  const claims = /^bearer [\w-]+\.([\w-]+)\.[\w-]+$/i.exec(String(headers['authorization']))?.[1];
  if (claims === undefined) return undefined;
  try {
    const subject = stringAt(parseJson(Buffer.from(claims, 'base64url')), 'sub');
    return subject?.startsWith('system:serviceaccount:') ? subject : undefined;
  } catch {
    return undefined;
  }
}
