/** (request, client, server) → what applies to the request. This is decided once, here, and everything else reads it. */

import type { Release, ReleaseRange } from '../api/release.ts';
import { apiVersionOf, carriesWholeObject, isWrite, type RequestInfo, type ResourceRef } from '../api/request.ts';
import type { Client } from '../client/client.ts';
import { builtInKnowledge, customKnowledge, type Knowledge } from '../merge/knowledge.ts';
import { kindAt, kindType, NEWEST_RELEASE } from '../schema/catalog.ts';
import type { Type } from '../schema/types.ts';
import type { Conversion } from '../shims/conversion.ts';
import type { Mutator, Shim, ShimContext, View } from '../shims/shim.ts';

/** A request is streamed untouched (`pass`), has its body looked into (`write`), or has only its answer read (`view`). */
export type Handling = 'pass' | 'write' | 'view';

export interface Plan extends ShimContext {
  readonly handling: Handling;
  /** The client's release is older than the server's, or it has types of its own for this resource. */
  readonly old: boolean;
  /** The release whose types the client's bodies are written in. */
  readonly writerRelease: Release;
  /** Set when the request is for a retired API version. */
  readonly conversion: Conversion | undefined;
  /** Where the server has what the request is about. It differs from `request` only under a conversion. */
  readonly served: ResourceRef;
  readonly mutators: readonly Mutator[];
  readonly views: readonly View[];
  /** The client's release is not known, and is to be inferred from the body. */
  readonly infers?: boolean;
  /** The releases that the body fits. */
  readonly inferred?: ReleaseRange;
}

export interface Circumstances {
  readonly request: RequestInfo;
  readonly client: Client;
  readonly serverRelease: Release;
  readonly conversion?: Conversion | undefined;
}

export function planFor({ request, client, serverRelease, conversion }: Circumstances, shims: readonly Shim[]): Plan {
  const served = conversion?.target ?? request;
  const release = isOld(client, serverRelease) ? client.release : undefined;
  const knownRelease = release ?? retiredPutRelease(request, conversion, serverRelease);
  const knowledge = knowledgeOf(client, knownRelease, request, served, serverRelease);
  const kind = kindAt(request)?.kind;
  const context: ShimContext = { request, client, serverRelease, kind, knowledge };
  const mutators = isWrite(request) ? shims.flatMap((shim) => shim.mutator?.(context) ?? []) : [];
  const views = shims.map((shim) => shim.view?.(context)).filter((view) => view !== undefined);
  const old = release !== undefined || (knowledge !== undefined && conversion === undefined);

  let handling: Handling = 'pass';
  if (isWrite(request) && (old || mutators.length > 0 || conversion !== undefined)) handling = 'write';
  // The answer to an old client's get is cached for the PUT that follows.
  else if (changesAnswers({ views, conversion }) || (request.verb === 'get' && knowledge)) handling = 'view';
  const writerRelease = release ?? serverRelease;
  // To spread `context` here would take Node 20 longer than all the rest.
  return {
    request,
    client,
    serverRelease,
    kind,
    knowledge,
    handling,
    old,
    writerRelease,
    conversion,
    served,
    mutators,
    views,
  };
}

/**
 * The proxy cannot tell which fields a client newer than its schema knows, so it leaves that client alone: to restore
 * a field that the client does know would undo a deletion.
 */
export function isOld({ release }: Client, serverRelease: Release): boolean {
  return release !== undefined && release < serverRelease && release <= NEWEST_RELEASE;
}

/** A PUT in a retired version fails without the proxy, so it must not lose fields with it, even if its client is not old. */
function retiredPutRelease(
  request: RequestInfo,
  conversion: Conversion | undefined,
  serverRelease: Release,
): Release | undefined {
  if (conversion === undefined || request.verb !== 'update') return undefined;
  const release = Math.min(conversion.release, serverRelease);
  return release <= NEWEST_RELEASE ? release : undefined;
}

export function changesAnswers({ views, conversion }: Pick<Plan, 'views' | 'conversion'>): boolean {
  return views.length > 0 || conversion !== undefined;
}

/** Where the object that a request reads or writes lives: `pods/x/status` is `pods/x`, but a scale is its own object. */
export function objectRefOf({ served }: Plan): ResourceRef {
  return carriesWholeObject(served) ? { ...served, subresource: undefined } : served;
}

/** The type that says how the server merges a strategic patch, and which nulls mean nothing to it. */
export function servedTypeOf(plan: Plan): Type | undefined {
  return plan.knowledge?.served ?? typeAt(plan.served, plan.serverRelease);
}

/** The type that the client's patch was written for. Under a conversion, that is the retired one. */
export function patchTypeOf(plan: Plan): Type | undefined {
  return plan.conversion === undefined ? servedTypeOf(plan) : typeAt(plan.request, plan.writerRelease);
}

function typeAt(ref: ResourceRef, release: Release): Type | undefined {
  const builtIn = kindAt(ref);
  return builtIn && kindType(builtIn.apiVersion, builtIn.kind, release);
}

/** What the client knows of the objects at a path, or nothing if it is not known to lack anything. */
function knowledgeOf(
  { customTypes }: Client,
  release: Release | undefined,
  request: RequestInfo,
  served: ResourceRef,
  serverRelease: Release,
): Knowledge | undefined {
  if (release === undefined && customTypes.size === 0) return undefined;
  const builtIn = kindAt(request);
  if (builtIn !== undefined) {
    if (release === undefined) return undefined;
    return builtInKnowledge(builtIn, kindAt(served) ?? builtIn, release, serverRelease);
  }
  const custom = carriesWholeObject(request)
    ? customTypes.get(`${apiVersionOf(request)}/${request.resource}`)
    : undefined;
  return custom === undefined && release === undefined ? undefined : customKnowledge(custom, release, serverRelease);
}
