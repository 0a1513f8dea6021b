import { createHash } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';

import { type ResourceRef, apiVersionOf, carriesWholeObject, pathOf } from '../api/request.ts';
import type { ShimContext, View, Mutator } from '../shims/shim.ts';
import type { Conversion } from '../shims/conversion.ts';
import type { Identity } from '../upstream/upstream.ts';

/** A request for API objects that the proxy looks into, and all that was decided about it on arrival. */
export interface Call extends ShimContext {
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  readonly identity: Identity;
  /** The client's release is older than the server's, or it has types of its own for this resource. */
  readonly old: boolean;
  readonly translation: Conversion | undefined;
  readonly writeHalves: readonly Mutator[];
  readonly views: readonly View[];
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal;
  /** For `Warning` headers. */
  readonly warnings: Set<string>;
}

/** Where the server has what the call is about. */
export function servedAddress({ request, translation }: Pick<Call, 'request' | 'translation'>): ResourceRef {
  return translation?.target ?? request;
}

/** Where the object that a call reads or writes lives: `pods/x/status` is `pods/x`, but a scale is its own object. */
export function objectAddress(call: Call): ResourceRef {
  const address = servedAddress(call);
  return carriesWholeObject(address) ? { ...address, subresource: undefined } : address;
}

/** The path and query to send upstream: the caller's own bytes, unless the version is translated. */
export function targetOf(call: Call): string {
  const sent = call.incoming.url ?? '/';
  if (call.translation === undefined) return sent;
  const { target } = call.translation;
  const root = `/apis/${apiVersionOf(target)}`;
  const legacyWatch = /^\/apis\/[^/]+\/[^/]+\/watch\//.test(sent);
  const path = legacyWatch ? `${root}/watch${pathOf(target).slice(root.length)}` : pathOf(target);
  return call.request.query === '' ? path : `${path}?${call.request.query}`;
}

/** The same for two requests exactly when the server is given the same credentials. It does not reveal them. */
export function identityKey({ credentials, headers }: Identity): string {
  return createHash('sha256')
    .update(JSON.stringify([credentials, headers]))
    .digest('base64');
}
