import { isObject, type JsonObject, listAt, stringAt } from '../../api/json.ts';
import { type ResourceRef, pathOf, resourceNameOf } from '../../api/request.ts';
import { StatusError } from '../../api/status.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { type Answer, ask, objectOf, readAnswer, succeeded } from '../answer.ts';
import { type Call, objectAddress, servedAddress } from '../call.ts';
import type { Refusals } from './refusals.ts';

export type Reading =
  | { readonly is: 'found'; readonly object: JsonObject }
  | { readonly is: 'absent' }
  | { readonly is: 'forbidden' }
  /** The server's own answer, such as a 401 or a 429, which the write would have met too. */
  | { readonly is: 'failed'; readonly answer: Answer };

interface Way {
  readonly verb: 'get' | 'list';
  readonly address: ResourceRef;
}

/**
 * Reads the object that a write is about, as the caller, in whichever way the caller's role allows. If the write cannot
 * go on without it, remembered refusals alone do not decide: a right may have been granted since.
 */
export async function readCurrent(
  upstream: Upstream,
  refusals: Refusals,
  call: Call,
  need: 'required' | 'wanted',
): Promise<Reading> {
  const doubtful = (way: Way): number => Number(refusals.isLikely(call, way.verb, way.address));
  const all = waysToRead(call);
  const ways = all
    .filter((way) => !refusals.isCertain(call, way.verb, way.address))
    .toSorted((a, b) => doubtful(a) - doubtful(b));
  if (ways.length === 0 && need === 'required') ways.push(...all.slice(0, 1));

  const asker = { identity: call.identity, userAgent: call.client.userAgent, signal: call.signal };
  for (const way of ways) {
    const answer = await readAnswer(await ask(upstream, asker, targetOf(way)));
    if (answer.status === 403 || answer.status === 405) refusals.add(call, way.verb, way.address);
    else if (answer.status === 404) return { is: 'absent' };
    else if (!succeeded(answer)) return { is: 'failed', answer };
    else {
      if (doubtful(way)) refusals.forget(call, way.verb, way.address);
      const read = objectOf(answer, call.serverRelease);
      const object = way.verb === 'get' ? read : itemOf(read, way.address);
      return object === undefined ? { is: 'absent' } : { is: 'found', object };
    }
  }
  return { is: 'forbidden' };
}

/** Names the right that would let the proxy read for this caller. */
export function missingRight(call: Call): string {
  const address = objectAddress(call);
  const scope = address.namespace === undefined ? '' : ` in the namespace "${address.namespace}"`;
  return `the verb "get" on "${resourceNameOf(address)}" in API group "${address.group}"${scope}`;
}

export function unreadable(call: Call): StatusError {
  const message =
    `this client is older than the server, and its write cannot be checked for lost fields without reading the object. ` +
    `Grant it ${missingRight(call)}, or set "unreadable: forward" in its clients rule`;
  return new StatusError(403, stringAt(call.translation?.explain({ code: 403, message }), 'message') ?? message);
}

/** A kubelet may read a pod but not its status, and early flannel may list nodes but not get one. */
function waysToRead(call: Call): Way[] {
  const [object, served] = [objectAddress(call), servedAddress(call)];
  const ways: Way[] = [{ verb: 'get', address: object }];
  if (object.subresource === undefined) ways.push({ verb: 'list', address: object });
  if (served.subresource !== object.subresource) ways.push({ verb: 'get', address: served });
  return ways;
}

function targetOf({ verb, address }: Way): string {
  if (verb === 'get') return pathOf(address);
  const selector = `metadata.name=${address.name?.replaceAll(/[\\,=]/g, '\\$&')}`;
  return `${pathOf({ ...address, name: undefined })}?fieldSelector=${encodeURIComponent(selector)}`;
}

function itemOf(list: JsonObject, { name, namespace }: ResourceRef): JsonObject | undefined {
  const item = listAt(list, 'items').find(
    (found) => stringAt(found, 'metadata', 'name') === name && stringAt(found, 'metadata', 'namespace') === namespace,
  );
  if (!isObject(item)) return undefined;
  const kind = stringAt(list, 'kind')?.replace(/List$/, '') ?? '';
  return { kind, apiVersion: stringAt(list, 'apiVersion') ?? '', ...item };
}
