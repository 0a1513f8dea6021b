/** A scan's result as the JSON that `--output json` prints, and as text. It has names and field paths, never values. */
import { formatRelease, type Release } from '../api/release.ts';
import { printable } from '../log/printable.ts';
import { table } from '../report/table.ts';
import type { ScanResult } from './scan.ts';
import type { Gap, SeenWrite, Subject } from './subject.ts';
import { isAtRisk, type Row, type Verdict, VERDICTS } from './verdict.ts';

const LINES_PER_LIST = 8;

export interface Report {
  readonly target: string;
  readonly server: string | null;
  readonly objectsRead: number;
  readonly eventsRead: number;
  readonly atRisk: number;
  readonly verdicts: Readonly<Record<string, number>>;
  readonly clients: readonly ClientReport[];
  readonly unread: readonly Gap[];
}

interface ClientReport extends Pick<
  Subject,
  'source' | 'name' | 'user' | 'userAgent' | 'workload' | 'container' | 'image' | 'program'
> {
  readonly verdict: Verdict;
  readonly atRisk: boolean;
  readonly release: string | null;
  readonly reason: string;
  readonly remedy: string | null;
  readonly fields: readonly {
    resource: string;
    path: string;
    added: string | null;
    objects: number;
    example: string;
  }[];
  readonly retiredVersions: readonly {
    apiVersion: string;
    resource: string;
    removedIn: string;
    successor: string | null;
    advice: string | null;
    requests: number | null;
  }[];
  readonly writes: readonly SeenWrite[];
  /** The resources that have gained fields which its writes could erase. */
  readonly exposedResources: readonly string[];
  readonly unchecked: readonly { resource: string; cause: string }[];
  readonly untypedResources: readonly string[];
}

/** Safe clients are counted, and listed only with `all`. */
export function reportOf({ target, server, objects, events, rows, gaps }: ScanResult, all: boolean): Report {
  return {
    target: formatRelease(target),
    server: releaseText(server),
    objectsRead: objects,
    eventsRead: events,
    atRisk: rows.filter(({ verdict }) => isAtRisk(verdict)).length,
    verdicts: Object.fromEntries(VERDICTS.map((each) => [each, rows.filter(({ verdict }) => verdict === each).length])),
    clients: rows.filter(({ verdict }) => all || verdict !== 'safe').map(clientReport),
    unread: gaps,
  };
}

function clientReport({ subject, stakes, untyped, verdict, reason, remedy }: Row): ClientReport {
  const { source, name, user, userAgent, workload, container, image, program, client, retired, writes } = subject;
  const fields = stakes.flatMap(({ resource, fields: held }) =>
    [...held.values()].map((each) => ({ resource, ...each })),
  );
  return {
    verdict,
    atRisk: isAtRisk(verdict),
    source,
    name,
    user,
    userAgent,
    workload,
    container,
    image,
    program,
    release: releaseText(client.release),
    reason,
    remedy: remedy ?? null,
    // What people have set comes before what controllers report.
    fields: fields
      .toSorted(
        (a, b) => Number(a.path.startsWith('status')) - Number(b.path.startsWith('status')) || b.objects - a.objects,
      )
      .map(({ resource, path, added, objects, example }) => ({
        resource,
        path,
        added: releaseText(added),
        objects,
        example,
      })),
    retiredVersions: retired.map(({ apiVersion, resource, removedIn, successor, refusal, requests }) => ({
      apiVersion,
      resource,
      removedIn: formatRelease(removedIn),
      successor: successor ?? null,
      advice: refusal ?? null,
      requests: requests ?? null,
    })),
    writes,
    exposedResources: stakes.map(({ resource }) => resource),
    unchecked: stakes.flatMap(({ resource, unchecked: cause }) => (cause === undefined ? [] : [{ resource, cause }])),
    untypedResources: untyped,
  };
}

function releaseText(release: Release | undefined): string | null {
  return release === undefined ? null : formatRelease(release);
}

/** The table, then the evidence for each row that needs some action, then the totals. */
export function formatReport(report: Report): string[] {
  const { clients, unread } = report;
  const rows = clients.map((each) => [
    each.verdict,
    labelOf(each),
    each.release ?? '-',
    stakeOf(each),
    each.remedy ?? '-',
  ]);
  const gaps = unread.map(({ name, cause }) => `unknown: ${name}: ${cause}`);
  const sections = [
    rows.length > 0 ? table(['VERDICT', 'CLIENT', 'RELEASE', 'AT STAKE', 'REMEDY'], rows) : [],
    ...clients.filter(({ remedy }) => remedy !== null).map(detailsOf),
    gaps,
    [summaryOf(report)],
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines.map(printable)] : [])).slice(1);
}

export function summaryOf({ target, atRisk, verdicts, unread }: Report): string {
  const others = VERDICTS.filter((each) => !isAtRisk(each) && verdicts[each]).map(
    (each) => `${verdicts[each]} ${each}`,
  );
  const incomplete =
    unread.length > 0 ? ` The scan is incomplete: ${unread.length} of its sources could not be read.` : '';
  return `On Kubernetes ${target}: ${[`${atRisk} at risk`, ...others].join(', ')}.${incomplete}`;
}

function labelOf({ source, name, userAgent = '', container }: ClientReport): string {
  const part = source === 'audit-log' ? userAgent.split(' ')[0]?.slice(0, 40) : container;
  return part ? `${name} (${part})` : name;
}

function stakeOf({ retiredVersions, fields, exposedResources }: ClientReport): string {
  const held = [
    ...retiredVersions.map(({ apiVersion, resource }) => `${apiVersion} ${resource}`),
    ...fields.map(({ resource, path }) => `${resource} ${path.split('.').at(-1)}`),
  ];
  const [first = '-', ...rest] = held.length > 0 ? held : exposedResources;
  return rest.length > 0 ? `${first}, +${rest.length}` : first;
}

function detailsOf(client: ClientReport): string[] {
  const { source, name, user, userAgent, workload, image, program, fields, retiredVersions, writes } = client;
  const listed = (lines: readonly string[]): string[] =>
    lines.length > LINES_PER_LIST
      ? [...lines.slice(0, LINES_PER_LIST), `and ${lines.length - LINES_PER_LIST} more, which --output json lists`]
      : [...lines];
  const lines = [
    ...(image === undefined ? [] : [`runs ${program === undefined ? '' : `${program} from `}${image}`]),
    client.reason,
    ...listed(
      retiredVersions.map(({ apiVersion, resource, removedIn, successor, advice, requests }) => {
        const seen = requests === null ? 'it may write them' : `requests: ${requests}`;
        return `${apiVersion} ${resource}: gone in ${removedIn}; ${seen}. ${advice ?? `Its successor is ${successor}`}.`;
      }),
    ),
    ...listed(
      fields.map(({ resource, path, added, objects, example }) => {
        const where = objects > 1 ? `${example} and ${objects - 1} more` : example;
        return `${resource} ${path}${added === null ? '' : ` (added in ${added})`}: in ${where}`;
      }),
    ),
    ...listed(writes.map(({ verb, resource, requests }) => `seen to ${verb} ${resource}; requests: ${requests}`)),
    ...listed(client.unchecked.map(({ resource, cause }) => `${resource} ${cause}`)),
    ...listed(client.untypedResources.map((resource) => `${resource} were not checked: no rule gives its crds`)),
  ];
  const who = { workload: `as ${user}`, webhook: workload && `served by ${workload}`, 'audit-log': userAgent }[source];
  return [who ? `${name}, ${who}` : name, ...lines.map((line) => `  ${line}`)];
}
