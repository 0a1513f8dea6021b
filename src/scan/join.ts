/** Gives what an audit log shows of a caller to the workload that it was, so that each client is listed once. */
import type { Release } from '../api/release.ts';
import { matchBuiltIn } from '../client/built-in.ts';
import { groupBy } from '../merge/group-by.ts';
import { strandedResources } from './retired.ts';
import type { Subject } from './subject.ts';

/** client-go's default User-Agent, as in `manager/v0.0.0 (linux/amd64) kubernetes/$Format`. */
const CLIENT_GO = /\) kubernetes\//;

/** `running` are from the cluster, and `seen` from the logs. A caller that may be somebody else keeps its own row. */
export function joined(running: readonly Subject[], seen: readonly Subject[], target: Release): Subject[] {
  const byUser = groupBy(running, ({ user, container }) => (user && container !== undefined ? [user] : []));
  const ownersOf = (caller: Subject): Subject[] => containersBehind(caller, byUser.get(caller.user ?? '') ?? []);
  const callers = groupBy(seen, ownersOf);
  const withLog = (subject: Subject): Subject[] => {
    const isRead = subject.program !== undefined;
    const byRelease = groupBy(callers.get(subject) ?? [], ({ client }) => [
      isRead || client.passThrough || client.release,
    ]);
    return byRelease.size === 0 ? [subject] : [...byRelease.values()].map((same) => merged(subject, same, target));
  };
  return [...running.flatMap(withLog), ...seen.filter((caller) => ownersOf(caller).length === 0)];
}

/**
 * An operator's User-Agent has its program's name, and its image has the release. Where the image gives no release, as
 * for Python, the caller is taken for the only such container of its user.
 */
function containersBehind({ client }: Subject, containers: readonly Subject[]): Subject[] {
  const read = containers.filter(({ program }) => program !== undefined);
  const named = read.filter((each) => each.client.name === client.name);
  if (named.length > 0) return named.filter((each) => (client.release ?? each.client.release) === each.client.release);
  // Anybody can run kubectl with a pod's token, and its release must not vouch for the pod.
  const isCertain = matchBuiltIn(client.userAgent) ? !CLIENT_GO.test(client.userAgent) : read.length === 0;
  const unread = containers.filter((each) => !read.includes(each));
  return isCertain && unread.length === 1 ? unread : [];
}

/** What was seen replaces what was inferred, for the same resource. */
function merged(subject: Subject, callers: readonly Subject[], target: Release): Subject {
  const caller = callers[0]!;
  const learns = subject.program === undefined && caller.doubt === undefined;
  const { client } = learns ? caller : subject;
  const used = callers.flatMap(({ retired }) => retired);
  const inferred = strandedResources(client.release, subject.reach, target);
  return {
    ...subject,
    userAgent: caller.userAgent,
    client,
    doubt: learns && subject.doubt?.about === 'release' ? undefined : subject.doubt,
    reach: [...subject.reach, ...callers.flatMap(({ reach }) => reach)],
    retired: [...used, ...inferred.filter((each) => !used.some(({ resource }) => resource === each.resource))],
    writes: callers.flatMap(({ writes }) => writes),
  };
}
