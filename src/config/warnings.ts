import type { ClientRule } from '../client/directory.ts';
import type { Source } from './documents.ts';
import type { Problem } from './input-error.ts';
import { covers, mayBeSlow } from './pattern.ts';
import { doubtAboutRelease } from './release.ts';

/* What is valid in a configuration, but probably does not do what its author thinks. */

const SELECTING_KEYS = new Set(['name', 'userAgent', 'user']);

/** `sources[i]` is where `rules[i]` was written. */
export function clientWarnings(rules: readonly ClientRule[], sources: readonly Source[]): Problem[] {
  return rules.flatMap((rule, i) => {
    const source = sources[i]!;
    const warnings = patternWarnings(rule.userAgent, source, rule.name, 'userAgent');

    const shadow = rules.slice(0, i).find((earlier) => shadows(earlier, rule));
    if (shadow !== undefined) {
      const cause = `${rule.name} is never used, because ${shadow.name} matches the same callers first`;
      warnings.push(source.problem([], `${cause}; put the narrower rule first, or join the two`));
    }
    const doubt = rule.release === undefined ? undefined : doubtAboutRelease(rule.release);
    if (doubt !== undefined) warnings.push(source.problem(['version'], `${rule.name}.version: ${doubt}`));
    // Higher up, such a rule has a use: it exempts its callers from the rules below it.
    if (i === rules.length - 1 && setsNothing(rule)) {
      warnings.push(source.problem([], `${rule.name} has no effect; give it a version`));
    }
    return warnings;
  });
}

export function patternWarnings(pattern: RegExp | undefined, source: Source, name: string, key: string): Problem[] {
  if (pattern === undefined || !mayBeSlow(pattern)) return [];
  const cause = 'a lookaround, a backreference or a count above 16 needs backtracking, which a caller could make slow';
  return [source.problem([key], `${name}.${key}: ${cause}`)];
}

function setsNothing(rule: ClientRule): boolean {
  return Object.entries(rule).every(([key, value]) => SELECTING_KEYS.has(key) || value === undefined);
}

function shadows(earlier: ClientRule, later: ClientRule): boolean {
  return (earlier.user === undefined || earlier.user === later.user) && covers(earlier.userAgent, later.userAgent);
}
