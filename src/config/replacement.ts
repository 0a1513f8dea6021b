import { isDeepStrictEqual } from 'node:util';

import { isObject, type Json, valueAt } from '../api/json.ts';
import type { Configuration } from './configuration.ts';
import type { Location, Source } from './documents.ts';
import { InputError, type Problem } from './input-error.ts';

/*
 * `command > file` empties a file and then fills it, and the command may fail in between. What is left is often valid
 * YAML, so a reload is judged by what it would take away.
 */

const SECTIONS = ['clients', 'webhooks', 'annotations', 'registrationTaints', 'daemonSetNodeSelector'] as const;
type Section = (typeof SECTIONS)[number];

/**
 * Throws an InputError if `next` changes a section that is in force, and its documents look unfinished there. Otherwise
 * returns a warning for each thing that `next` no longer has.
 */
export function checkReplacement(
  file: string,
  documents: readonly Source[],
  previous: Configuration,
  next: Configuration,
): Problem[] {
  const problems: Problem[] = [];
  const warnings: Problem[] = [];
  for (const section of SECTIONS) {
    const [before, after] = [entriesOf(previous, section), entriesOf(next, section)];
    if (before.every((entry, i) => isDeepStrictEqual(entry.value, after[i]?.value))) continue;
    const gap = gapIn(file, documents, section);
    const none = section === 'daemonSetNodeSelector' ? '{}' : '[]';
    if (gap !== undefined) {
      const advice = `so the file looks half written; to have no ${section}, write "${section}: ${none}"`;
      problems.push({ ...gap, cause: `${gap.cause}, ${advice}` });
    }
    for (const { title } of before.filter((old) => !after.some((entry) => entry.title === old.title))) {
      warnings.push({ file, cause: `${title} is no longer in force` });
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  return warnings;
}

/** A section's entries. The title stays the same when an entry is merely edited. */
function entriesOf(configuration: Configuration, section: Section): { title: string; value: unknown }[] {
  const titled = <T>(values: readonly T[], titleOf: (value: T) => string): { title: string; value: T }[] =>
    values.map((value) => ({ title: titleOf(value), value }));
  switch (section) {
    case 'clients':
      return titled(configuration.clientRules, ({ userAgent, user }) => {
        const callers = [userAgent && `userAgent '${userAgent.source.replaceAll('\\/', '/')}'`, user && `user ${user}`];
        return `the client rule for ${callers.filter(Boolean).join(' and ')}`;
      });
    case 'webhooks':
      return titled(configuration.webhookRules, ({ userAgent: path }) => {
        return `the webhook rule for ${path ? `path '${path.source.replaceAll('\\/', '/')}'` : 'every path'}`;
      });
    case 'annotations':
      return titled(configuration.annotations, ({ keys }) => `the annotation group of ${keys[0]}`);
    case 'registrationTaints':
      return titled(
        configuration.registrationTaints,
        ({ taints }) => `the rule for the taints ${taints.map(({ key }) => key).join(', ')}`,
      );
    case 'daemonSetNodeSelector':
      return titled([configuration.daemonSetNodeSelector ?? []].flat(), () => section);
  }
}

/** The sign that the file was cut short in or before a section, if there is one. */
function gapIn(file: string, documents: readonly Source[], section: Section): Problem | undefined {
  const holder = documents.findLast(({ value }) => valueAt(value, section) !== undefined);
  if (holder !== undefined && valueAt(holder.value, section) === null) {
    return holder.problem([section], `${section} has no value`);
  }
  if (!documents.some(({ value }) => SECTIONS.some((key) => valueAt(value, key) !== undefined))) {
    return { file, cause: 'there is no section' };
  }
  const last = documents.at(-1)!;
  const end = emptyEndOf(last.value);
  if (end === undefined || (holder !== undefined && end[0] !== section)) return undefined;
  return last.problem(end, `the last key, ${end.at(-1)}, has no value`);
}

/** The location of a value's last key, at any depth, if that key has no value. A namespace may mean to have none. */
function emptyEndOf(value: Json): Location | undefined {
  if (value === null) return [];
  const members = Array.isArray(value) ? [...value.entries()] : isObject(value) ? Object.entries(value) : [];
  const [key, member] = members.at(-1) ?? [];
  if (key === undefined || member === undefined || (key === 'namespaces' && member !== null)) return undefined;
  const rest = emptyEndOf(member);
  return rest && [key, ...rest];
}
