/** cluster, images and audit logs → subjects → stakes → verdicts. Nothing here writes to a cluster. */
import type { Release } from '../api/release.ts';
import type { ClientDirectory } from '../client/client.ts';
import type { ImageInspector } from '../program/inspector.ts';
import { NEWEST_RELEASE } from '../schema/catalog.ts';
import type { Upstream } from '../upstream/upstream.ts';
import { subjectOf } from './audit/subjects.ts';
import { Usage } from './audit/usage.ts';
import { ClusterApi, OWN_IDENTITY } from './cluster/api.ts';
import { clusterSubjects } from './cluster/subjects.ts';
import { joined } from './join.ts';
import { Stakes } from './stakes.ts';
import type { Gap, OnProgress, Subject } from './subject.ts';
import { judge, type Row, VERDICTS } from './verdict.ts';

export interface ScanOptions {
  readonly cluster: { readonly upstream: Upstream; readonly inspector: ImageInspector } | undefined;
  readonly auditLogs: readonly string[];
  /** By default the server's release, or else the newest that is known. */
  readonly target: Release | undefined;
  readonly clients: ClientDirectory;
  readonly onProgress: OnProgress;
}

export interface ScanResult {
  readonly target: Release;
  readonly server: Release | undefined;
  readonly objects: number;
  readonly events: number;
  /** Worst first. */
  readonly rows: readonly Row[];
  readonly gaps: readonly Gap[];
}

export async function scan({
  cluster,
  auditLogs,
  target: given,
  clients,
  onProgress,
}: ScanOptions): Promise<ScanResult> {
  const live = await cluster?.upstream.askRelease(OWN_IDENTITY);
  const usage = await Usage.of(auditLogs, onProgress);
  const server = live ?? usage.serverRelease;
  const target = given ?? server ?? NEWEST_RELEASE;

  const api = cluster && new ClusterApi(cluster.upstream, onProgress);
  const running = api ? await clusterSubjects({ api, inspector: cluster.inspector, clients, target, onProgress }) : [];
  const seen = usage.callers.map((caller) =>
    subjectOf(caller, clients, { target, server: usage.serverRelease ?? live, served: api?.resources }),
  );
  const stakes = new Stakes(target);
  const evidence = joined(distinct(running), seen, target).map((subject) => ({ subject, ...stakes.of(subject) }));
  if (api) await stakes.check(api);

  const rows = evidence.map((each) => judge(each, target, api !== undefined)).sort(worstFirst);
  const gaps = [...(api?.gaps ?? []), ...usage.gaps];
  return { target, server, objects: api?.objectsRead ?? 0, events: usage.events, rows, gaps };
}

/** The pods of a workload can differ in ways that do not matter, such as an argument. */
function distinct(subjects: readonly Subject[]): Subject[] {
  const keyOf = ({ name, user, workload, container, client, doubt, protection }: Subject): string =>
    JSON.stringify([name, user, workload, container, client.name, client.release, doubt, protection]);
  return [...new Map(subjects.map((subject) => [keyOf(subject), subject])).values()];
}

function worstFirst(a: Row, b: Row): number {
  const objects = ({ stakes }: Row): number =>
    stakes.reduce((sum, { fields }) => sum + Math.max(0, ...[...fields.values()].map((each) => each.objects)), 0);
  const label = ({ subject }: Row): string => `${subject.name} ${subject.container ?? subject.userAgent}`;
  return (
    VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) ||
    objects(b) - objects(a) ||
    (label(a) < label(b) ? -1 : 1)
  );
}
