import { randomUUID } from 'node:crypto';

import { type Json, RawNumber } from '../api/json.ts';
import { messageOf, StatusError } from '../api/status.ts';

/** Far above any real object, and low enough that recursive code cannot overflow the stack. */
export const MAX_DEPTH = 512;

/**
 * Exact numbers cross the native parser and writer as strings with this prefix, which no caller can guess. Node 20 has
 * no other way to reach a number's text, and the lossless-number libraries are slower or drop `__proto__` keys.
 */
const NUMBER_MARK = `${randomUUID()}:`;
const MARKED_NUMBER = new RegExp(`"${NUMBER_MARK}([^"]*)"`, 'g');
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;

/** Parses JSON with every number exact. Throws a 400 for text that is malformed or nested too deeply. */
export function parseJson(source: Buffer | string): Json {
  const text = source.toString();
  const marked = markInexactNumbers(text);
  try {
    return (marked === text ? JSON.parse(text) : JSON.parse(marked, reviveNumber)) as Json;
  } catch (error) {
    // V8's message can quote the body, so only the position is passed on.
    const position = marked === text ? /at position \d+/.exec(messageOf(error))?.[0] : undefined;
    throw new StatusError(400, `the body is not valid JSON${position === undefined ? '' : ` ${position}`}`);
  }
}

/** Compact JSON, escaped as Go escapes it: controllers compare embedded objects byte for byte. */
export function stringifyJson(value: Json): string {
  const text = holdsRawNumber(value)
    ? JSON.stringify(value, markNumber).replace(MARKED_NUMBER, '$1')
    : JSON.stringify(value);
  return text.replace(/[<>&\u2028\u2029]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The number that a JSON number token stands for. */
export function numberFrom(token: string): number | RawNumber {
  const value = Number(token);
  return String(value) === token ? value : new RawNumber(token);
}

function markInexactNumbers(text: string): string {
  let marked = '';
  let copied = 0;
  let depth = 0;
  for (let i = 0; i < text.length; i++) {
    const char = text[i] as string;
    if (char === '"') i = endOfString(text, i);
    else if (char === '}' || char === ']') depth--;
    else if ((char === '{' || char === '[') && ++depth > MAX_DEPTH) {
      throw new StatusError(400, `the body is nested more than ${MAX_DEPTH} levels deep`);
    } else if (char === '-' || (char >= '0' && char <= '9')) {
      NUMBER.lastIndex = i;
      const token = NUMBER.exec(text)?.[0];
      if (token === undefined) continue;
      if (numberFrom(token) instanceof RawNumber) {
        // The brackets keep a number in a key's place a syntax error.
        marked += `${text.slice(copied, i)}["${NUMBER_MARK}","${token}"]`;
        copied = i + token.length;
      }
      i += token.length - 1;
    }
  }
  return copied === 0 ? text : marked + text.slice(copied);
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}

function markNumber(_key: string, value: Json): Json {
  return value instanceof RawNumber ? NUMBER_MARK + value.text : value;
}

function reviveNumber(_key: string, value: unknown): unknown {
  return Array.isArray(value) && value[0] === NUMBER_MARK ? new RawNumber(String(value[1])) : value;
}

function holdsRawNumber(value: Json): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return value instanceof RawNumber || (Array.isArray(value) ? value : Object.values(value)).some(holdsRawNumber);
}
