import { isObject, type JsonObject } from '../api/json.ts';
import { StatusError } from '../api/status.ts';
import { parseJson } from './json.ts';
import { ValueCounter } from './limits.ts';
import { checkObjectSize } from './watch-frames.ts';

export type ListPart =
  /** The members that stand before the items, and the key of the items. */
  | { readonly is: 'head'; readonly members: JsonObject; readonly key: string }
  | { readonly is: 'item'; readonly bytes: Buffer };

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');
const SPACE = 0x20;
const KEY_BYTES = 32;
const ITEMS_KEY = /"(items|rows)"\s*:\s*$/;

/**
 * Splits a JSON list or table as it arrives, so that one item at a time is in memory. It only finds the items'
 * boundaries, and does not check what they hold.
 */
export class JsonListSplitter {
  #place: 'head' | 'items' | 'tail' = 'head';
  #depth = 0;
  #inString = false;
  #escaped = false;
  #pending: Buffer[] = [];
  #pendingBytes = 0;

  push(chunk: Buffer): ListPart[] {
    const parts: ListPart[] = [];
    let start = 0;
    for (let i = this.#nextMark(chunk, 0); i < chunk.length; i = this.#nextMark(chunk, i + 1)) {
      const byte = chunk[i];
      if (this.#place === 'items' && this.#depth === 2 && (byte === COMMA || byte === CLOSE_LIST)) {
        const bytes = this.#take(chunk.subarray(start, i));
        if (byte === COMMA || bytes.some((each) => each > SPACE)) parts.push({ is: 'item', bytes });
        if (byte === CLOSE_LIST) this.#place = 'tail';
        start = i + 1;
      } else if (this.#place === 'head' && this.#depth === 1 && byte === OPEN_LIST) {
        this.#keep(chunk.subarray(start, i));
        const key = ITEMS_KEY.exec(this.#recent())?.[1];
        if (key === undefined) this.#keep(chunk.subarray(i, i + 1));
        else {
          const text = this.#take(Buffer.alloc(0)).toString();
          parts.push({ is: 'head', members: membersOf(`${text}0}`, key), key });
          this.#place = 'items';
        }
        start = i + 1;
      }
      if (byte === OPEN_LIST || byte === OPEN_OBJECT) this.#depth++;
      else if (byte !== COMMA) this.#depth--;
    }
    this.#keep(chunk.subarray(start));
    return parts;
  }

  /** The members after the items, or all of them if there was no head. */
  end(): JsonObject {
    if (this.#place === 'items') throw new StatusError(502, 'the list ended before its last item');
    const text = this.#take(Buffer.alloc(0)).toString();
    return this.#place === 'head' ? membersOf(text) : membersOf(`{"":0${text}`, '');
  }

  /** The index of the next bracket or comma outside a string, or the chunk's length. */
  #nextMark(chunk: Buffer, from: number): number {
    let inString = this.#inString;
    let i = this.#escaped ? from + 1 : from;
    for (; i < chunk.length; i++) {
      const byte = chunk[i];
      if (byte === QUOTE) inString = !inString;
      else if (inString) i += byte === BACKSLASH ? 1 : 0;
      else if (byte === COMMA ? this.#depth === 2 : isBracket(byte)) break;
    }
    this.#inString = inString;
    this.#escaped = i > chunk.length;
    return Math.min(i, chunk.length);
  }

  #keep(bytes: Buffer): void {
    this.#pending.push(bytes);
    checkObjectSize((this.#pendingBytes += bytes.length));
  }

  /** The end of what is pending, which is enough to hold a key. */
  #recent(): string {
    return Buffer.concat(this.#pending.slice(-KEY_BYTES).map((bytes) => bytes.subarray(-KEY_BYTES)))
      .toString('latin1')
      .slice(-KEY_BYTES);
  }

  #take(last: Buffer): Buffer {
    const bytes = this.#pending.length === 0 ? last : Buffer.concat([...this.#pending, last]);
    this.#pending = [];
    this.#pendingBytes = 0;
    return bytes;
  }
}

function isBracket(byte: number | undefined): boolean {
  return byte === OPEN_OBJECT || byte === CLOSE_OBJECT || byte === OPEN_LIST || byte === CLOSE_LIST;
}

function membersOf(text: string, placeholder?: string): JsonObject {
  const members = parseJson(text, ValueCounter.unlimited());
  if (!isObject(members)) throw new StatusError(502, 'the list is not a JSON object');
  if (placeholder !== undefined) delete members[placeholder];
  return members;
}
