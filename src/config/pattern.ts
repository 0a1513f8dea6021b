import { setFlagsFromString } from 'node:v8';

// Makes the `l` flag available, which asks V8 for its linear-time engine. No other regular expression is affected.
setFlagsFromString('--enable-experimental-regexp-engine');

/** Far more than any real User-Agent, and four times the longest name of a node. */
const LONGEST_TEXT = 1024;

/**
 * A regular expression from the configuration. Callers choose the text, so `test` reads only its start, and does not
 * backtrack unless the expression leaves no choice.
 */
class Pattern extends RegExp {
  readonly backtracks: boolean;

  constructor(source: string, flags = '') {
    super(source, flags);
    this.backtracks = flags !== 'l';
  }

  override test(text: string): boolean {
    return super.test(text.slice(0, LONGEST_TEXT));
  }
}

/** Throws a SyntaxError if `source` is not a regular expression. */
export function compilePattern(source: string): RegExp {
  const backtracking = new Pattern(source);
  try {
    return new Pattern(source, 'l');
  } catch {
    return backtracking;
  }
}

/** Whether some text might keep a compiled pattern busy for long: it backtracks, and it repeats something. */
export function mayBeSlow(pattern: RegExp): boolean {
  const operators = pattern.source.replace(/\\.|\[(?:\\.|[^\]\\])*]/g, '');
  return pattern instanceof Pattern && pattern.backtracks && /[*+]|,\d*}/.test(operators);
}

/**
 * Whether `wide` matches every text that `narrow` does. No pattern matches everything. It judges by the literal text
 * that `narrow` starts with, so it can miss a case, but a true answer is certain.
 */
export function covers(wide: RegExp | undefined, narrow: RegExp | undefined): boolean {
  if (wide === undefined || wide.source === narrow?.source) return true;
  const source = wide.source.replace(/^\^\.\*/, '.*').replace(/\.\*\$$/, '.*');
  const looksAhead = /\$|\\b|\(\?[=!]/i.test(source);
  const looksBehind = /(?<!\[)\^|\(\?<[=!]/.test(source);
  const relaxed = compilePattern(source);
  return alternativesOf(narrow?.source ?? '').every((alternative) => {
    const [, anchor, literal = '', rest] = LITERAL_START.exec(alternative) ?? [];
    const text = literal.replace(/\\(.)/g, '$1');
    if (anchor && rest === '$') return wide.test(text);
    return !looksAhead && (Boolean(anchor) || !looksBehind) && relaxed.test(text);
  });
}

/** An anchor or a leading `.*`, then the plain or escaped characters that no quantifier follows, then the rest. */
const LITERAL_START = /^(?:\^?\.\*|(\^))?((?:(?:[^\\^$.*+?()[{|]|\\\W)(?![*?{]))*)(.*)$/s;
/** One group of plain alternatives with no quantifier, as in `^(kubelet|kube-proxy)/`. */
const ONE_GROUP = /^([^()|]*)\((?:\?:)?([^()?]*)\)([^()|*+?{][^()|]*)?$/;

/** Patterns that together match the same as `source`. One that is too intricate to split is read as matching all. */
function alternativesOf(source: string): string[] {
  if (!source.includes('|')) return [source];
  if (/\[|\\[\\|()]/.test(source)) return [''];
  if (!source.includes('(')) return source.split('|');
  const [, before = '', group = '', after = ''] = ONE_GROUP.exec(source) ?? [];
  return group.split('|').map((choice) => before + choice + after);
}
