import type { JsonObject } from '../../api/json.ts';
import type { Release } from '../../api/release.ts';
import { apiVersionOf, type RequestInfo, splitTarget } from '../../api/request.ts';
import type { Client } from '../../client/client.ts';
import { stringifyJson } from '../../codec/json.ts';
import { entriesFor, kindsUnder, type Offer, parseDiscoveryPath, withOffers } from '../../shims/retired/discovery.ts';
import { type RetiredKind, retiredResource, wasServedIn } from '../../shims/retired/table.ts';
import { refusalOf, conversionOf } from '../../shims/retired/convert.ts';
import type { Conversion } from '../../shims/conversion.ts';
import { isOld } from '../../skew/plan.ts';
import type { Identity, Upstream } from '../../upstream/upstream.ts';
import type { Arrival, Hook, Interception, Reply } from '../context.ts';
import { type Lookup, lookUp, ServedResources } from './served.ts';

/** Decides, from the table and from what the server says it serves, which requests of old clients are converted. */
export class RetiredVersions implements Hook {
  readonly #upstream: Upstream;
  readonly #served: ServedResources;

  constructor(upstream: Upstream, now: () => number = () => performance.now()) {
    this.#upstream = upstream;
    this.#served = new ServedResources(upstream, now);
  }

  /** A request for a version that the client's release had and some servers do not, or for discovery that lists one. */
  concerns({ context, client, request }: Arrival): boolean {
    if (request !== undefined) return retiredKindOf(request, client) !== undefined;
    const path = context.method === 'GET' ? parseDiscoveryPath(splitTarget(context.target)[0]) : undefined;
    return path !== undefined && kindsUnder(path, client.release).length > 0;
  }

  async intercept({ context, client, request }: Arrival, serverRelease: Release): Promise<Interception> {
    if (!isOld(client, serverRelease)) return {};
    if (request === undefined) return { reply: await this.discover(context.target, client, context.identity) };
    return { conversion: await this.translate(request, client, context.identity, serverRelease) };
  }

  /**
   * Nothing if the request should go to the server as it is: the version is still served, its successor is not, or the
   * caller may not ask. Throws a StatusError for what has no faithful translation.
   */
  async translate(
    request: RequestInfo,
    client: Client,
    identity: Identity,
    serverRelease: Release,
  ): Promise<Conversion | undefined> {
    const retired = retiredKindOf(request, client);
    if (retired === undefined || client.release === undefined) return undefined;
    const entries = await this.#standIn(retired, (apiVersion) => this.#served.of(apiVersion, identity));
    if (entries === undefined) return undefined;
    if (retired.successor !== undefined && entries.length > 0) {
      return conversionOf(retired, retired.successor, request, client.release, serverRelease);
    }
    if (retired.refusal !== undefined) throw refusalOf(retired, retired.refusal);
    return undefined;
  }

  /** The server's document with the retired versions added. Nothing if there is none to add, or the caller is refused. */
  async discover(target: string, client: Client, identity: Identity): Promise<Reply | undefined> {
    const path = parseDiscoveryPath(target);
    if (path === undefined || client.release === undefined) return undefined;
    const offers = await this.#offers(kindsUnder(path, client.release), identity);
    if (offers.length === 0) return undefined;
    // Asked afresh, so that the server authenticates this caller and a new CRD shows at once.
    const document = await lookUp(this.#upstream, { identity, userAgent: client.userAgent }, target);
    if (document === 'refused') return undefined;
    const own = document === 'absent' ? undefined : document;
    const missing = offers.filter(({ retired }) => entriesFor(own, retired.resource).length === 0);
    const body = Buffer.from(`${stringifyJson(withOffers(path, own, missing, client.release))}\n`);
    return { status: 200, headers: { 'content-type': 'application/json', 'cache-control': 'no-cache, private' }, body };
  }

  async #offers(kinds: readonly RetiredKind[], identity: Identity): Promise<Offer[]> {
    const lookups = new Map<string, Promise<Lookup>>();
    const askOnce = (apiVersion: string): Promise<Lookup> => {
      const lookup = lookups.get(apiVersion) ?? this.#served.of(apiVersion, identity);
      lookups.set(apiVersion, lookup);
      return lookup;
    };
    const offers = await Promise.all(
      kinds.map(async (retired) => ({ retired, entries: (await this.#standIn(retired, askOnce)) ?? [] })),
    );
    return offers.filter(({ entries }) => entries.length > 0);
  }

  /** The server's entries for the successor, perhaps none. Nothing unless the retired kind is known to be gone. */
  async #standIn(
    retired: RetiredKind,
    ask: (apiVersion: string) => Promise<Lookup>,
  ): Promise<JsonObject[] | undefined> {
    const entriesIn = async (apiVersion: string): Promise<JsonObject[] | undefined> => {
      const list = await ask(apiVersion);
      if (list === 'refused') return undefined;
      return list === 'absent' ? [] : entriesFor(list, retired.resource);
    };
    if ((await entriesIn(retired.apiVersion))?.length !== 0) return undefined;
    return retired.successor === undefined ? [] : entriesIn(retired.successor);
  }
}

function retiredKindOf(request: RequestInfo, client: Client): RetiredKind | undefined {
  const retired = retiredResource(apiVersionOf(request), request.resource);
  return retired !== undefined && wasServedIn(retired, client.release) ? retired : undefined;
}
