/** The router: client → hooks → plan → pass, read or write. */

import type { IncomingMessage, ServerResponse } from 'node:http';

import type { Logger } from 'pino';

import { withPlainQuery } from '../api/query.ts';
import type { Release } from '../api/release.ts';
import { parseRequestInfo } from '../api/request.ts';
import type { Client } from '../client/client.ts';
import type { Recorder } from '../report/recorder.ts';
import { NEWEST_RELEASE } from '../schema/catalog.ts';
import type { Shim } from '../shims/shim.ts';
import { changesAnswers, isOld, type Plan, planFor } from '../skew/plan.ts';
import { type Settings, shimsFor } from '../skew/settings.ts';
import type { Identity, Upstream } from '../upstream/upstream.ts';
import { Budget } from './budget.ts';
import type { Arrival, Hook, Interception, Reply, RequestContext } from './context.ts';
import { HttpContext, type Resources } from './http.ts';
import { DaemonSetPlacement } from './placement/daemon-sets.ts';
import { read } from './read.ts';
import { RetiredVersions } from './retired/versions.ts';
import { UserNames } from './users.ts';
import { Writer } from './write/write.ts';

export interface ProxyOptions {
  readonly upstream: Upstream;
  /** Asked for every request, so a reload takes effect at once. */
  readonly settings: () => Settings;
  /** Change nothing, and report what would have been done. */
  readonly observe: boolean;
  readonly recorder: Recorder;
  readonly logger: Logger;
}

export class Router {
  readonly #options: ProxyOptions;
  readonly #resources: Resources;
  readonly #users: UserNames;
  readonly #placement: DaemonSetPlacement;
  readonly #hooks: readonly Hook[];
  readonly #writer: Writer;
  readonly #shims = new WeakMap<Settings, readonly Shim[]>();

  constructor(options: ProxyOptions) {
    const { upstream, settings, observe, recorder, logger } = options;
    this.#options = options;
    const [bodies, lists] = [new Budget('request bodies', 32), new Budget('protobuf lists', 512)];
    this.#resources = { upstream, bodies, lists, logger };
    this.#users = new UserNames(upstream);
    const policy = (): Settings['daemonSetNodeSelector'] => (observe ? undefined : settings().daemonSetNodeSelector);
    this.#placement = new DaemonSetPlacement(upstream, policy, logger);
    this.#hooks = [new RetiredVersions(upstream), this.#placement];
    this.#writer = new Writer(recorder, observe);
  }

  handle(incoming: IncomingMessage, response: ServerResponse, identity: Identity): void {
    const context = new HttpContext(incoming, response, identity, this.#resources);
    this.#route(context)
      .then((reply) => (reply === undefined ? context.pass() : context.reply(reply)))
      .catch((error: unknown) => context.fail(error));
  }

  close(): void {
    this.#placement.close();
  }

  /** Nothing for a request that is to be streamed untouched. Most get that answer without waiting for anything. */
  async #route(context: RequestContext): Promise<Reply | undefined> {
    const { upstream, settings, observe, recorder } = this.#options;
    const { clients } = settings();
    const userAgent = context.headers['user-agent'] ?? '';
    const user = clients.dependsOnUser(userAgent)
      ? await this.#unlessObserving(this.#users.nameOf(context, userAgent))
      : undefined;
    const client = clients.identify(userAgent, user);

    let arrival: Arrival = { context, client, request: parseRequestInfo(context.method, context.target) };
    const hooks = this.#hooks.filter((hook) => hook.concerns(arrival));
    if (client.passThrough || (arrival.request === undefined && (observe || hooks.length === 0))) {
      recorder.request(client, 'pass', isOld(client, upstream.release ?? 0));
      return undefined;
    }

    const serverRelease = upstream.release ?? (await this.#askRelease(context, client));
    const target = withPlainQuery(context.target, serverRelease);
    if (target !== context.target) arrival = { ...arrival, request: parseRequestInfo(context.method, target) };
    const { reply, conversion } = hooks.length === 0 ? {} : await this.#intercept(hooks, arrival, serverRelease);
    const { request } = arrival;
    if (request === undefined || (reply !== undefined && !observe)) {
      recorder.request(client, reply === undefined ? 'pass' : 'view', isOld(client, serverRelease));
      return reply;
    }

    const plan = planFor({ request, client, serverRelease, conversion }, this.#currentShims());
    if (conversion !== undefined) recorder.usedRetiredVersion(plan);
    return this.#carryOut(context, observe ? observing(plan) : plan);
  }

  #carryOut(context: RequestContext, plan: Plan): Promise<Reply | undefined> | undefined {
    const isOnlyCached = plan.handling === 'view' && !changesAnswers(plan);
    this.#options.recorder.request(plan.client, isOnlyCached ? 'pass' : plan.handling, plan.old);
    if (plan.handling === 'write') return this.#writer.write({ context, plan });
    return plan.handling === 'view' ? read({ context, plan }, this.#writer.objects) : undefined;
  }

  async #intercept(hooks: readonly Hook[], arrival: Arrival, serverRelease: Release): Promise<Interception> {
    let interception: Interception = {};
    for (const hook of hooks) {
      interception = { ...interception, ...(await this.#unlessObserving(hook.intercept(arrival, serverRelease))) };
    }
    return interception;
  }

  /** Only a client with a release can turn out to be old. For any other, the answer merely picks the schema. */
  async #askRelease({ identity }: RequestContext, client: Client): Promise<Release> {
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

  #currentShims(): readonly Shim[] {
    const settings = this.#options.settings();
    let shims = this.#shims.get(settings);
    if (shims === undefined) this.#shims.set(settings, (shims = shimsFor(settings, this.#placement)));
    return shims;
  }
}

/** An observer changes no answer. It has no write to look at in a retired version, which the server answers with 404. */
function observing(plan: Plan): Plan {
  return { ...plan, views: [], handling: plan.handling === 'write' && !plan.conversion ? 'write' : 'pass' };
}
