import { type Json, valueAt } from '../api/json.ts';
import type { ClientRule } from '../client/directory.ts';
import type { RegistrationTaints } from '../shims/placement/policy.ts';
import type { Source } from './documents.ts';
import type { Problem } from './input-error.ts';
import { covers, mayBeSlow } from './pattern.ts';
import { doubtAboutRelease } from './release.ts';

/* What is valid in a configuration, but probably does not do what its author thinks. */

const SELECTING_KEYS = new Set(['name', 'userAgent', 'user']);
/** Left by YAML's `|` and `>`, or by pasting from a word processor. */
const STRAY = /[\p{C}\u00a0\u2018-\u201f]/u;
const STRAY_CAUSE = 'has a line break, a typographic quote or an invisible character, which is matched too';

/** `sources[i]` is where `rules[i]` was written, and `patternKey` is what its pattern is called there. */
export function clientWarnings(
  rules: readonly ClientRule[],
  sources: readonly Source[],
  patternKey = 'userAgent',
): Problem[] {
  return rules.flatMap((rule, i) => {
    const source = sources[i]!;
    const written = (key: string): Json | undefined => valueAt(source.value, key);
    const noVersion = isBlank(written('version')) ? 'is empty, so this rule gives no release' : undefined;
    const warnings = keyWarnings(source, rule.name, {
      [patternKey]: doubtAboutPattern(written(patternKey), rule.userAgent, 'caller'),
      user: doubtAboutUser(written('user')),
      version: rule.release === undefined ? noVersion : doubtAboutRelease(rule.release),
    });

    const shadow = rules.slice(0, i).find((earlier) => shadows(earlier, rule));
    if (shadow !== undefined) {
      const cause = `${rule.name} is never used, because ${shadow.name} matches the same callers first`;
      warnings.push(source.problem([], `${cause}; put the narrower rule first, or join the two`));
    }
    // Higher up, such a rule has a use: it exempts its callers from the rules below it.
    if (i === rules.length - 1 && warnings.length === 0 && setsNothing(rule)) {
      warnings.push(source.problem([], `${rule.name} has no effect; give it a version`));
    }
    return warnings;
  });
}

export function taintWarnings(rules: readonly RegistrationTaints[], sources: readonly Source[]): Problem[] {
  return rules.flatMap(({ nodeName }, i) =>
    keyWarnings(sources[i]!, `registrationTaints[${i}]`, {
      nodeName: doubtAboutPattern(valueAt(sources[i]!.value, 'nodeName'), nodeName, 'node'),
      selector: isBlank(valueAt(sources[i]!.value, 'selector')) ? 'is empty, so it matches every node' : undefined,
    }),
  );
}

function keyWarnings(source: Source, name: string, doubts: Record<string, string | undefined>): Problem[] {
  return Object.entries(doubts).flatMap(([key, doubt]) =>
    doubt === undefined ? [] : source.problem([key], `${name}.${key}: ${doubt}`),
  );
}

/** What a template leaves where its variable was not set. */
function isBlank(written: Json | undefined): boolean {
  return written === null || written === '';
}

function doubtAboutPattern(written: Json | undefined, pattern: RegExp | undefined, what: string): string | undefined {
  if (isBlank(written)) return `is empty, so it matches every ${what}`;
  if (typeof written === 'string' && STRAY.test(written)) return STRAY_CAUSE;
  if (pattern === undefined || !mayBeSlow(pattern)) return undefined;
  return 'a lookaround, a backreference or a count above 16 needs backtracking, which a caller could make slow';
}

function doubtAboutUser(written: Json | undefined): string | undefined {
  if (isBlank(written)) return 'is empty, so it matches every user';
  if (typeof written !== 'string') return undefined;
  if (STRAY.test(written)) return STRAY_CAUSE;
  return written === written.trim() ? undefined : 'starts or ends with a space, which is matched too';
}

function setsNothing(rule: ClientRule): boolean {
  return Object.entries(rule).every(([key, value]) => SELECTING_KEYS.has(key) || value === undefined);
}

function shadows(earlier: ClientRule, later: ClientRule): boolean {
  return (earlier.user === undefined || earlier.user === later.user) && covers(earlier.userAgent, later.userAgent);
}
