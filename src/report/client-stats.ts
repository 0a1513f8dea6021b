import { formatRelease } from '../api/release.ts';
import type { Client } from '../client/client.ts';
import { NEWEST_RELEASE } from '../schema/catalog.ts';
import type { Handling } from '../skew/plan.ts';
import type { ClientReport, ClientsReport, FieldReport, Seen, WriteOutcome } from './clients-report.ts';

/** What became of a field in one write. An `unchecked` write has no path. */
export type Fate = 'kept' | 'atRisk' | 'guessed' | 'dropped' | 'unexpected' | 'unchecked';

export interface FieldSighting {
  readonly fate: Fate;
  /** In the form `spec.containers[].name`. */
  readonly path: string;
}

/** The counts that become metrics. They go by rule, because rules come from the operator and names from callers. */
export interface RuleTotals {
  readonly requests: Record<Handling, number>;
  readonly writes: Partial<Record<WriteOutcome, number>>;
  readonly fields: Partial<Record<Fate, number>>;
  oldRequests: number;
  requestsNewerThanSchema: number;
}

/** The use of a retired version is tallied like a field, with the version for its path. */
interface Tally {
  readonly of: Fate | 'retired';
  readonly resource: string;
  readonly path: string;
  count: number;
  lastSeen: number;
}

interface Entry {
  readonly client: Pick<Client, 'userAgent' | 'name' | 'rule' | 'release'>;
  readonly totals: RuleTotals;
  readonly writes: ClientReport['writes'];
  readonly tallies: Map<string, Tally>;
  readonly firstSeen: number;
  lastSeen: number;
  old: boolean;
  requests: number;
  unlistedFields: number;
}

export const MAX_CLIENTS = 512;
export const MAX_FIELDS_PER_CLIENT = 256;
const MAX_FIELDS = 8192;
const MAX_RULES = 128;
const MAX_TEXT = 256;

/** Counts what each client did, for `/clients` and `/metrics`, in bounded memory whatever callers send. */
export class ClientStats {
  readonly observe: boolean;
  readonly totals = new Map<string, RuleTotals>();
  /** One User-Agent has several entries if rules tell its users apart, or a reload changed its rule. */
  readonly #byUserAgent = new Map<string, Entry[]>();
  readonly #entries = new Set<Entry>();
  #fieldCount = 0;
  #forgotten = 0;

  constructor(observe: boolean) {
    this.observe = observe;
  }

  /** `old` says that the client's release is older than the server's. */
  request(client: Client, handling: Handling, old: boolean): void {
    const entry = this.#entryOf(client);
    entry.lastSeen = Date.now();
    entry.requests++;
    entry.old = old;
    entry.totals.requests[handling]++;
    if (old) entry.totals.oldRequests++;
    if ((client.release ?? 0) > NEWEST_RELEASE) entry.totals.requestsNewerThanSchema++;
  }

  /** A path counts once for each write. `resource` comes from the caller's URL. */
  write(client: Client, resource: string, outcome: WriteOutcome, sightings: readonly FieldSighting[]): void {
    const entry = this.#entryOf(client);
    increase(entry.writes, outcome);
    increase(entry.totals.writes, outcome);
    for (const { fate, path } of new Map(sightings.map((one) => [`${one.fate} ${one.path}`, one])).values()) {
      increase(entry.totals.fields, fate);
      this.#tally(entry, fate, resource, path);
    }
  }

  usedRetiredVersion(client: Client, apiVersion: string, resource: string): void {
    this.#tally(this.#entryOf(client), 'retired', resource, apiVersion);
  }

  report(): ClientsReport {
    const clients = [...this.#entries].map(reportOf);
    clients.sort((a, b) => b.fields.length - a.fields.length || b.requests - a.requests);
    return { observe: this.observe, clients, forgottenClients: this.#forgotten };
  }

  #tally(entry: Entry, of: Tally['of'], resource: string, path: string): void {
    const key = `${of} ${resource.slice(0, MAX_TEXT)} ${path.slice(0, MAX_TEXT)}`;
    const tally = entry.tallies.get(key);
    const lastSeen = Date.now();
    if (tally !== undefined) {
      tally.count++;
      tally.lastSeen = lastSeen;
    } else if (entry.tallies.size < MAX_FIELDS_PER_CLIENT && this.#fieldCount < MAX_FIELDS) {
      entry.tallies.set(detached(key), { of, resource: clipped(resource), path: clipped(path), count: 1, lastSeen });
      this.#fieldCount++;
    } else entry.unlistedFields++;
  }

  #entryOf(client: Client): Entry {
    const entries = this.#byUserAgent.get(client.userAgent.slice(0, MAX_TEXT));
    const found = entries?.find(({ client: { rule, release } }) => rule === client.rule && release === client.release);
    return found ?? this.#add(client);
  }

  #add({ userAgent, name, rule, release }: Client): Entry {
    if (this.#entries.size >= MAX_CLIENTS) this.#forgetOne();
    const client = { userAgent: clipped(userAgent), name: clipped(name), rule, release };
    const now = Date.now();
    const entry: Entry = {
      client,
      totals: this.#totalsOf(rule),
      writes: {},
      tallies: new Map(),
      firstSeen: now,
      lastSeen: now,
      old: false,
      requests: 0,
      unlistedFields: 0,
    };
    this.#entries.add(entry);
    this.#byUserAgent.set(client.userAgent, [...(this.#byUserAgent.get(client.userAgent) ?? []), entry]);
    return entry;
  }

  /** The longest unseen goes, but one with fields goes last: a flood of User-Agents must not wash out the findings. */
  #forgetOne(): void {
    const idle = [...this.#entries].reduce((a, b) =>
      (Math.sign(a.tallies.size) - Math.sign(b.tallies.size) || a.lastSeen - b.lastSeen) <= 0 ? a : b,
    );
    const { userAgent } = idle.client;
    const others = this.#byUserAgent.get(userAgent)?.filter((entry) => entry !== idle) ?? [];
    if (others.length > 0) this.#byUserAgent.set(userAgent, others);
    else this.#byUserAgent.delete(userAgent);
    this.#entries.delete(idle);
    this.#fieldCount -= idle.tallies.size;
    this.#forgotten++;
  }

  #totalsOf(rule = 'unidentified'): RuleTotals {
    const label = this.totals.has(rule) || this.totals.size < MAX_RULES ? rule : 'other';
    const totals = this.totals.get(label) ?? {
      requests: { pass: 0, write: 0, view: 0 },
      writes: {},
      fields: {},
      oldRequests: 0,
      requestsNewerThanSchema: 0,
    };
    this.totals.set(label, totals);
    return totals;
  }
}

function reportOf({ client, tallies, ...entry }: Entry): ClientReport {
  const sorted = [...tallies.values()].sort((a, b) => b.count - a.count);
  const seen = ({ resource, count, lastSeen }: Tally): Seen => ({ resource, count, lastSeen: timestamp(lastSeen) });
  const tallied = (...sorts: Tally['of'][]): Tally[] => sorted.filter(({ of }) => sorts.includes(of));
  const fields = (...fates: Fate[]): FieldReport[] =>
    tallied(...fates).map((one) => ({ ...seen(one), path: one.path }));
  return {
    userAgent: client.userAgent,
    name: client.name,
    rule: client.rule ?? null,
    release: client.release === undefined ? null : formatRelease(client.release),
    old: entry.old,
    firstSeen: timestamp(entry.firstSeen),
    lastSeen: timestamp(entry.lastSeen),
    requests: entry.requests,
    writes: entry.writes,
    fields: fields('kept', 'atRisk'),
    guessed: fields('guessed'),
    dropped: fields('dropped'),
    unexpected: fields('unexpected'),
    unchecked: tallied('unchecked').map(seen),
    retiredVersions: tallied('retired').map((one) => ({ ...seen(one), apiVersion: one.path })),
    unlistedFields: entry.unlistedFields,
  };
}

function increase<Key extends string>(counts: Partial<Record<Key, number>>, key: Key): void {
  counts[key] = (counts[key] ?? 0) + 1;
}

function timestamp(milliseconds: number): string {
  return new Date(milliseconds).toISOString();
}

function clipped(text: string): string {
  return detached(text.slice(0, MAX_TEXT));
}

/** V8 keeps the whole of a string alive for as long as a slice of it is. */
function detached(text: string): string {
  return structuredClone(text);
}
