import { formatRelease } from '../../api/release.ts';
import type { Client } from '../../client/client.ts';
import type { Activity, WriteOutcome } from '../../proxy/activity.ts';

type Handling = Parameters<Activity['request']>[1];

/** One entry of `/clients`. */
export interface ClientReport {
  userAgent: string;
  name: string;
  /** None for an unidentified client. */
  rule: string | null;
  release: string | null;
  /** Whether its release was older than the server's at its latest request. */
  old: boolean;
  firstSeen: string;
  lastSeen: string;
  requests: number;
  writes: Partial<Record<WriteOutcome, number>>;
  /** The paths kept, or with `--observe` at risk, the most frequent first. `count` is a number of writes. */
  fields: { resource: string; path: string; count: number }[];
  /** How often a path was not listed, for want of room. */
  unlistedFields: number;
}

/** The body of `/clients`. */
export interface ClientsReport {
  observe: boolean;
  clients: ClientReport[];
  /** How many entries made way for newer ones. */
  forgottenClients: number;
}

/** The counts that become metrics. They go by rule, because rules come from the operator and names from callers. */
export interface RuleTotals {
  readonly requests: Record<Handling, number>;
  readonly writes: Partial<Record<WriteOutcome, number>>;
  oldRequests: number;
  fieldsKept: number;
  fieldsAtRisk: number;
}

interface Entry {
  readonly report: Omit<ClientReport, 'fields' | 'firstSeen' | 'lastSeen'>;
  readonly release: Client['release'];
  readonly rule: Client['rule'];
  readonly totals: RuleTotals;
  readonly fields: Map<string, ClientReport['fields'][number]>;
  readonly firstSeen: number;
  lastSeen: number;
}

export const MAX_CLIENTS = 512;
export const MAX_FIELDS_PER_CLIENT = 256;
const MAX_FIELDS = 8192;
const MAX_RULES = 128;
const MAX_TEXT = 256;

/** Counts what each client did, in bounded memory whatever callers send. */
export class ClientStats implements Activity {
  readonly totals = new Map<string, RuleTotals>();
  /** One User-Agent has several entries if rules tell its users apart, or a reload changed its rule. */
  readonly #byUserAgent = new Map<string, Entry[]>();
  readonly #entries = new Set<Entry>();
  readonly #observe: boolean;
  #fieldCount = 0;
  #forgotten = 0;

  constructor(observe: boolean) {
    this.#observe = observe;
  }

  request(client: Client, handling: Handling, old: boolean): void {
    const entry = this.#entryOf(client);
    entry.lastSeen = Date.now();
    entry.report.requests++;
    entry.report.old = old;
    entry.totals.requests[handling]++;
    if (old) entry.totals.oldRequests++;
  }

  write(client: Client, resource: string, outcome: WriteOutcome, kept: readonly string[]): void {
    const { report, totals, fields } = this.#entryOf(client);
    const paths = new Set(kept);
    report.writes[outcome] = (report.writes[outcome] ?? 0) + 1;
    totals.writes[outcome] = (totals.writes[outcome] ?? 0) + 1;
    totals[outcome === 'observed' ? 'fieldsAtRisk' : 'fieldsKept'] += paths.size;
    for (const path of paths) {
      const key = `${resource.slice(0, MAX_TEXT)} ${path.slice(0, MAX_TEXT)}`;
      const field = fields.get(key);
      if (field !== undefined) {
        field.count++;
      } else if (fields.size < MAX_FIELDS_PER_CLIENT && this.#fieldCount < MAX_FIELDS) {
        fields.set(detached(key), { resource: clipped(resource), path: clipped(path), count: 1 });
        this.#fieldCount++;
      } else {
        report.unlistedFields++;
      }
    }
  }

  report(): ClientsReport {
    const clients = [...this.#entries].map(({ report, fields, firstSeen, lastSeen }) => ({
      ...report,
      firstSeen: new Date(firstSeen).toISOString(),
      lastSeen: new Date(lastSeen).toISOString(),
      fields: [...fields.values()].sort((a, b) => b.count - a.count),
    }));
    clients.sort((a, b) => b.fields.length - a.fields.length || b.requests - a.requests);
    return { observe: this.#observe, clients, forgottenClients: this.#forgotten };
  }

  #entryOf(client: Client): Entry {
    const entries = this.#byUserAgent.get(client.userAgent.slice(0, MAX_TEXT));
    return (
      entries?.find(({ rule, release }) => rule === client.rule && release === client.release) ?? this.#add(client)
    );
  }

  #add({ userAgent, name, rule, release }: Client): Entry {
    if (this.#entries.size >= MAX_CLIENTS) this.#forgetOne();
    const report: Entry['report'] = {
      userAgent: clipped(userAgent),
      name: clipped(name),
      rule: rule ?? null,
      release: release === undefined ? null : formatRelease(release),
      old: false,
      requests: 0,
      writes: {},
      unlistedFields: 0,
    };
    const now = Date.now();
    const entry = {
      report,
      rule,
      release,
      totals: this.#totalsOf(rule),
      fields: new Map(),
      firstSeen: now,
      lastSeen: now,
    };
    this.#entries.add(entry);
    this.#byUserAgent.set(report.userAgent, [...(this.#byUserAgent.get(report.userAgent) ?? []), entry]);
    return entry;
  }

  /** The longest unseen goes, but one with fields goes last: a flood of User-Agents must not wash out the findings. */
  #forgetOne(): void {
    const idle = [...this.#entries].reduce((a, b) =>
      (Math.sign(a.fields.size) - Math.sign(b.fields.size) || a.lastSeen - b.lastSeen) <= 0 ? a : b,
    );
    const { userAgent } = idle.report;
    const others = this.#byUserAgent.get(userAgent)?.filter((entry) => entry !== idle) ?? [];
    if (others.length > 0) this.#byUserAgent.set(userAgent, others);
    else this.#byUserAgent.delete(userAgent);
    this.#entries.delete(idle);
    this.#fieldCount -= idle.fields.size;
    this.#forgotten++;
  }

  #totalsOf(rule = 'unidentified'): RuleTotals {
    const label = this.totals.has(rule) || this.totals.size < MAX_RULES ? rule : 'other';
    const totals = this.totals.get(label) ?? {
      requests: { pass: 0, write: 0, view: 0 },
      writes: {},
      oldRequests: 0,
      fieldsKept: 0,
      fieldsAtRisk: 0,
    };
    this.totals.set(label, totals);
    return totals;
  }
}

function clipped(text: string): string {
  return detached(text.slice(0, MAX_TEXT));
}

/** V8 keeps the whole of a string alive for as long as a slice of it is. */
function detached(text: string): string {
  return structuredClone(text);
}
