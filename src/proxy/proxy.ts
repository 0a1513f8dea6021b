import type { IncomingMessage, ServerResponse } from 'node:http';

import type { Logger } from 'pino';

import type { Release } from '../api/release.ts';
import { type RequestInfo, parseRequestInfo, splitTarget } from '../api/request.ts';
import { StatusError } from '../api/status.ts';
import type { Client } from '../client/client.ts';
import { isDaemonSetControl } from '../shims/placement/daemon-sets.ts';
import type { Shim, ShimContext } from '../shims/shim.ts';
import type { Conversion } from '../shims/conversion.ts';
import { kindAt, NEWEST_RELEASE } from '../schema/catalog.ts';
import { refuse } from '../upstream/refusal.ts';
import type { Identity, Upstream } from '../upstream/upstream.ts';
import type { Activity } from './activity.ts';
import type { Call } from './call.ts';
import { Journal } from './journal.ts';
import { isOld, knowledgeFor } from './knowledge.ts';
import { isWrite, Mediator } from './mediator.ts';
import { DaemonSetPlacement } from './placement/daemon-sets.ts';
import { RetiredVersions } from './retired/versions.ts';
import { rulebook } from './rulebook.ts';
import type { Settings } from './settings.ts';
import { UserNames } from './users.ts';

export interface ProxyOptions {
  readonly upstream: Upstream;
  /** Asked for every request, so a reload takes effect at once. */
  readonly settings: () => Settings;
  /** Change nothing, and report what would have been done. */
  readonly observe: boolean;
  readonly activity: Activity;
  readonly logger: Logger;
}

/** A request as it arrived, and whose it is. */
interface Arrival {
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  readonly identity: Identity;
  readonly client: Client;
}

export function createProxy(options: ProxyOptions): Router {
  return new Router(options);
}

/** Decides each request's way through: streamed untouched, or handed to the mediator for a rewrite or a view. */
export class Router {
  readonly #options: ProxyOptions;
  readonly #journal: Journal;
  readonly #users: UserNames;
  readonly #retired: RetiredVersions;
  readonly #placement: DaemonSetPlacement;
  readonly #mediator: Mediator;
  readonly #rules = new WeakMap<Settings, readonly Shim[]>();

  constructor(options: ProxyOptions) {
    const { upstream, settings, logger } = options;
    this.#options = options;
    this.#journal = new Journal(logger, options.activity);
    this.#users = new UserNames(upstream);
    this.#retired = new RetiredVersions(upstream, logger);
    const policy = (): Settings['daemonSetNodeSelector'] =>
      options.observe ? undefined : settings().daemonSetNodeSelector;
    this.#placement = new DaemonSetPlacement(upstream, policy, logger);
    this.#mediator = new Mediator(upstream, this.#journal);
  }

  handle(incoming: IncomingMessage, response: ServerResponse, identity: Identity): void {
    this.#route(incoming, response, identity).catch((error: unknown) => this.#fail(response, error));
  }

  close(): void {
    this.#placement.close();
  }

  /** Most requests reach `#pass` without waiting for anything. */
  async #route(incoming: IncomingMessage, response: ServerResponse, identity: Identity): Promise<void> {
    const { upstream, observe } = this.#options;
    const { clients } = this.#options.settings();
    const userAgent = incoming.headers['user-agent'] ?? '';
    const user = clients.dependsOnUser(userAgent)
      ? await this.#unlessObserving(this.#users.nameOf(identity, userAgent))
      : undefined;
    const client = clients.identify(userAgent, user);
    const arrival = { incoming, response, identity, client };
    if (client.passThrough) return this.#pass(arrival, false);

    const request = parseRequestInfo(incoming.method ?? '', incoming.url ?? '');
    if (request === undefined && !this.#asksForDiscovery(arrival)) return this.#pass(arrival, false);
    const serverRelease = upstream.release ?? (await this.#askRelease(arrival));
    const old = isOld(client, serverRelease);
    if (request === undefined) return old && !observe ? this.#discover(arrival) : this.#pass(arrival, old);

    const translation =
      old && this.#retired.concerns(request, client)
        ? await this.#unlessObserving(this.#retired.translate(request, client, identity))
        : undefined;
    if (isDaemonSetControl(request, client)) await this.#placement.admit(request, identity, response);
    return this.#dispatch(arrival, request, serverRelease, translation);
  }

  #dispatch(
    arrival: Arrival,
    request: RequestInfo,
    serverRelease: Release,
    translation: Conversion | undefined,
  ): Promise<void> | void {
    const { client, response } = arrival;
    const knowledge = knowledgeFor(client, request, translation?.target ?? request, serverRelease);
    const context: ShimContext = { request, client, serverRelease, kind: kindAt(request)?.kind, knowledge };
    const rules = this.#currentRules();
    const writeHalves = isWrite(context) ? rules.flatMap((rule) => rule.mutator?.(context) ?? []) : [];
    const views = rules.map((rule) => rule.view?.(context)).filter((view) => view !== undefined);
    const old = knowledge !== undefined || isOld(client, serverRelease);

    const rewrites = isWrite(context) && (old || writeHalves.length > 0);
    // An old client's get is remembered for the PUT that follows.
    const shows = views.length > 0 || translation !== undefined || (request.verb === 'get' && knowledge !== undefined);
    if (!rewrites && !shows) return this.#pass(arrival, old);

    const call: Call = {
      ...arrival,
      ...context,
      old,
      translation,
      writeHalves,
      views,
      signal: leaving(response),
      warnings: new Set(),
    };
    if (this.#options.observe) {
      if (translation !== undefined)
        this.#journal.warnOnce(call, 'this retired API version would have been translated');
      if (!rewrites || translation !== undefined) return this.#pass(arrival, old);
    }
    this.#journal.request(client, rewrites ? 'write' : views.length > 0 || translation ? 'view' : 'pass', old);
    return this.#options.observe
      ? this.#mediator.observe(call, () => this.#stream(arrival))
      : this.#mediator.carry(call);
  }

  #pass(arrival: Arrival, old: boolean): void {
    this.#journal.request(arrival.client, 'pass', old);
    this.#stream(arrival);
  }

  #stream({ incoming, response, identity }: Arrival): void {
    if (response.closed) return;
    this.#options.upstream.forward(incoming, response, identity, (error) => this.#fail(response, error));
  }

  #asksForDiscovery({ incoming, client }: Arrival): boolean {
    return incoming.method === 'GET' && this.#retired.concernsDiscovery(splitTarget(incoming.url ?? '')[0], client);
  }

  async #discover(arrival: Arrival): Promise<void> {
    const { incoming, response, identity, client } = arrival;
    const request = { method: 'GET', target: incoming.url ?? '', headers: incoming.headers, identity };
    const answer = await this.#retired.discover({ ...request, signal: leaving(response) }, client);
    if (answer === undefined) return this.#pass(arrival, true);
    this.#journal.request(client, 'view', true);
    response.writeHead(answer.status, { ...answer.headers, 'content-length': answer.body.length }).end(answer.body);
  }

  /** Only a client with a release can turn out to be old. For any other, the answer merely picks the schema. */
  async #askRelease({ client, identity }: Arrival): Promise<Release> {
    try {
      return await this.#options.upstream.askRelease(identity);
    } catch (error) {
      if (client.release !== undefined && !this.#options.observe) throw error;
      return NEWEST_RELEASE;
    }
  }

  /** An observer refuses nothing. */
  #unlessObserving<T>(lookup: Promise<T | undefined>): Promise<T | undefined> {
    return this.#options.observe ? lookup.catch(() => undefined) : lookup;
  }

  #currentRules(): readonly Shim[] {
    const settings = this.#options.settings();
    let rules = this.#rules.get(settings);
    if (rules === undefined)
      this.#rules.set(settings, (rules = rulebook(settings, this.#retired.rule, this.#placement)));
    return rules;
  }

  /** The one place where an error becomes a response. */
  #fail(response: ServerResponse, error: unknown): void {
    if (response.closed || response.writableEnded) return;
    const refusal = StatusError.from(error);
    const fields = { status: refusal.code, cause: refusal.message };
    if (refusal.code === 500 && !response.headersSent) {
      this.#options.logger.error({ ...fields, stack: (error as Error | undefined)?.stack }, 'request failed');
    } else this.#options.logger[response.headersSent ? 'warn' : 'debug'](fields, 'request failed');
    refuse(response, refusal);
  }
}

/** Aborts when the response closes, unless it was a whole answer that ran to its end. */
function leaving(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  if (response.closed) controller.abort();
  else response.once('close', () => (response.writableFinished && !response.chunkedEncoding) || controller.abort());
  return controller.signal;
}
