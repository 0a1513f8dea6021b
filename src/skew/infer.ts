/** Protection for a client whose release nobody has given, as far as its own protobuf proves what it cannot know. */

import type { Release } from '../api/release.ts';
import { writerReleases } from '../codec/protobuf/writer-releases.ts';
import { builtInKnowledge, canLose, type Knowledge } from '../merge/knowledge.ts';
import { kindAt, NEWEST_RELEASE, releasesOf } from '../schema/catalog.ts';
import type { Plan } from './plan.ts';
import { mayHaveSource } from './templates/source.ts';

/** `plan`, made to look into an unidentified client's protobuf, if a writer of any release could lose fields with it. */
export function inferring(plan: Plan): Plan {
  const { request, client } = plan;
  const isCovered = client.release === undefined && (request.verb === 'update' || mayHaveSource(plan));
  const kind = isCovered ? kindAt(request) : undefined;
  const first = kind && releasesOf(kind.apiVersion, kind.kind)?.first;
  return first !== undefined && lossyKnowledge(plan, first) ? { ...plan, handling: 'write', infers: true } : plan;
}

/**
 * `plan` for a writer of the newest release that fits the body. What that release lacks, the client cannot know, so to
 * restore it is no guess and undoes no deletion. Each body is judged alone: callers share User-Agents, and get upgraded.
 */
export function withInference(plan: Plan, body: Buffer): Plan {
  const inferred = plan.infers ? writerReleases(body) : undefined;
  if (inferred === undefined) return plan;
  if (plan.conversion !== undefined) {
    // The plan took the writer for the last release that had the retired version. Its body is better evidence.
    const writerRelease = Math.min(inferred.last, plan.serverRelease);
    return { ...plan, inferred, knowledge: lossyKnowledge(plan, writerRelease), writerRelease };
  }
  // A body that fits the schema's newest release may come from any later one.
  const knowledge = inferred.last < NEWEST_RELEASE ? lossyKnowledge(plan, inferred.last) : undefined;
  return { ...plan, inferred, ...(knowledge && { knowledge, writerRelease: inferred.last }) };
}

/** What the oldest release that fits the body knows of the request's kind. Nothing unless the release was inferred. */
export function leastKnowledge(plan: Plan): Knowledge | undefined {
  return plan.inferred && lossyKnowledge(plan, plan.inferred.first);
}

/** What a writer of `release` knows of the request's kind, if it could lose anything. For a create, its source decides. */
function lossyKnowledge({ request, served, serverRelease, conversion }: Plan, release: Release): Knowledge | undefined {
  const kind = release < serverRelease || conversion !== undefined ? kindAt(request) : undefined;
  const knowledge = kind && builtInKnowledge(kind, kindAt(served) ?? kind, release, serverRelease);
  return knowledge && (request.verb === 'create' || canLose(knowledge)) ? knowledge : undefined;
}
