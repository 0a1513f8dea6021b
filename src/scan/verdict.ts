/** From what was found about a subject to its verdict, the reason and the remedy. */
import { formatRelease, type Release } from '../api/release.ts';
import { kindAt, NEWEST_RELEASE } from '../schema/catalog.ts';
import { needsRetiredApis } from './retired.ts';
import type { Stake } from './stakes.ts';
import { type Doubt, edits, type Protection, type Subject } from './subject.ts';

/** Worst first. docs/scan.md says what each means. */
export const VERDICTS = [
  'breaks',
  'loses-fields',
  'may-lose-fields',
  'unknown',
  'exposed',
  'protected',
  'safe',
] as const;

export type Verdict = (typeof VERDICTS)[number];

export interface Evidence {
  readonly subject: Subject;
  readonly stakes: readonly Stake[];
  readonly untyped: readonly string[];
}

export interface Judgement {
  readonly verdict: Verdict;
  readonly reason: string;
  readonly remedy: string | undefined;
}

export type Row = Evidence & Judgement;

export function isAtRisk(verdict: Verdict): boolean {
  return VERDICTS.indexOf(verdict) < VERDICTS.indexOf('unknown');
}

/** `hasCluster` says whether live objects could be looked at. */
export function judge(evidence: Evidence, target: Release, hasCluster: boolean): Row {
  const found = unprotected(evidence, target, hasCluster);
  const [protection, { retired }] = [protectionOf(evidence), evidence.subject];
  if (protection === undefined || found.verdict === 'safe') return { ...evidence, ...found };
  const because = protection.is === 'on' ? '' : ` It has the sidecar, but ${protection.because}.`;
  if (protection.is === 'off' || retired.some(({ refusal }) => refusal !== undefined)) {
    return { ...evidence, ...found, reason: found.reason + because };
  }
  return protection.is === 'on'
    ? { ...evidence, verdict: 'protected', reason: 'It goes through the sidecar.', remedy: undefined }
    : { ...evidence, verdict: 'unknown', reason: found.reason + because, remedy: 'check the sidecar with report' };
}

/** A sidecar that knows the release can still lack what this subject needs besides. */
function protectionOf({ subject, stakes }: Evidence): Protection | undefined {
  const { protection } = subject;
  if (protection?.is !== 'on' || protection.hasConfig) return protection;
  if (needsRetiredApis(subject) && !protection.servesRetiredApis) {
    return { is: 'off', because: 'that serves only the retired versions of its own release' };
  }
  const lacksCrds = subject.client.customTypes.size > 0 && stakes.some(({ request }) => kindAt(request) === undefined);
  return lacksCrds ? { is: 'off', because: 'that has not been given its crds' } : protection;
}

function unprotected({ subject, stakes, untyped }: Evidence, target: Release, hasCluster: boolean): Judgement {
  const { source, client, exempt, doubt, retired, reach } = subject;
  const needsProxy = (verdict: Verdict, reason: string): Judgement => ({ verdict, reason, remedy: remedyFor(subject) });
  const unknown = (reason: string, remedy: string): Judgement => ({ verdict: 'unknown', reason, remedy });
  const safe = (reason: string): Judgement => ({ verdict: 'safe', reason, remedy: undefined });

  if (retired.length > 0) {
    const uses = retired.some(({ requests }) => requests) ? 'It uses API versions' : 'It knows only API versions';
    const reason = `${uses} that ${formatRelease(target)} does not serve.`;
    const canServe = retired.every(({ refusal }) => refusal === undefined);
    return canServe ? needsProxy('breaks', reason) : { verdict: 'breaks', reason, remedy: 'upgrade or reconfigure it' };
  }
  if (exempt !== undefined) return safe(exempt);
  if (source === 'audit-log' && !reach.some(edits)) return safe('It was not seen to update or patch an object.');
  if (client.passThrough) return safe(`The rule ${client.rule} says that it needs no help.`);

  const fields = stakes.flatMap((stake) => [...stake.fields.values()]);
  if (fields.some(({ byUpdate }) => byUpdate)) {
    const writes = source === 'webhook' ? 'Its patches can' : 'Its updates';
    return needsProxy('loses-fields', `${writes} erase fields that live objects hold.`);
  }
  if (fields.length > 0) {
    return needsProxy(
      'may-lose-fields',
      'If one of its patches replaces a list, it erases fields that live objects hold.',
    );
  }
  if (source === 'webhook' && stakes.length > 0) {
    return needsProxy('may-lose-fields', 'No live object holds a field that it lacks, but it may have erased them.');
  }
  if (!hasCluster && stakes.some((stake) => stake.reach.some(({ verb }) => verb === 'update'))) {
    return needsProxy('may-lose-fields', 'It updates kinds that have gained fields since its release.');
  }

  if (doubt !== undefined) return unknown(doubt.reason, remedyForDoubt(subject, doubt));
  const unchecked = stakes.filter((stake) => stake.unchecked !== undefined);
  if (unchecked.length > 0) return needsProxy('unknown', 'Some objects that it could harm were not checked.');
  const release = client.release ?? target;
  if (release < target && release > NEWEST_RELEASE) {
    return unknown('It is newer than every release that this version knows.', 'upgrade kube-skew-proxy');
  }
  if (stakes.length > 0) return needsProxy('exposed', 'It would erase newer fields, but no live object holds one yet.');
  if (release >= target) return safe(`It knows every built-in field of ${formatRelease(target)}.`);
  return untyped.length > 0
    ? unknown('It writes custom resources, and its types for them are not known.', 'give its crds in --config')
    : safe('What it writes has gained no field since its release.');
}

function remedyFor(subject: Subject): string {
  const { source, client } = subject;
  const release = client.release === undefined ? '1.N' : formatRelease(client.release);
  const more = needsRetiredApis(subject);
  const flags = `${more ? ' --set serve-retired-apis' : ''}${client.customTypes.size > 0 ? ' --config FILE' : ''}`;
  if (source === 'workload') return `inject --client-version ${release}${flags}`;
  if (source === 'webhook') return `webhook --assume-client-version ${release}`;
  return `send it through a proxy${more || client.release === undefined ? ', with its rule' : ''}`;
}

function remedyForDoubt(subject: Subject, { about }: Doubt): string {
  return {
    release: subject.source === 'webhook' ? 'inspect its program' : 'find its release, and give it in --config',
    rights: 'scan again, with the rights in deploy/scan',
    user: 'look for it in an audit log',
    versions: remedyFor(subject),
  }[about];
}
