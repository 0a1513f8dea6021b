import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';

import { InputError, unreadable } from './input-error.ts';

/** The name of a file in messages. `-` is standard input. */
export function displayName(file: string): string {
  return file === '-' ? '(standard input)' : file;
}

/** A text file in UTF-8 or UTF-16, with or without a byte order mark. Its lines come out ending in `\n`. */
export async function readText(file: string, maxBytes: number): Promise<string> {
  const name = displayName(file);
  const bytes = await readBytes(file, maxBytes).catch((error: unknown) => {
    throw unreadable(name, error);
  });
  if (bytes === undefined)
    throw new InputError([{ file: name, cause: `is larger than the limit of ${maxBytes >> 20} MiB` }]);
  const encoding = encodingOf(bytes);
  const text = new TextDecoder(encoding).decode(bytes);
  if (text.includes('\0')) throw new InputError([{ file: name, cause: 'is not text in UTF-8 or UTF-16' }]);
  // Files joined with `cat` have a byte order mark at the start of each part.
  const lines = text
    .replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)))
    .replace(/^\uFEFF+/gm, '');
  if (encoding === 'utf-8' && !isUtf8(bytes)) {
    // An accent in a comment, saved in some 8-bit code page, changes nothing. In a value it would be misread.
    const index = lines.split('\n').findIndex((line) => withoutComment(line).includes('\uFFFD'));
    if (index >= 0) throw new InputError([{ file: name, line: index + 1, cause: 'is not UTF-8: save it as UTF-8' }]);
  }
  return lines;
}

/** Nothing if there are more than `maxBytes`. The file may be a pipe, whose size is not known beforehand. */
async function readBytes(file: string, maxBytes: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A `#` that has a quote after it may be inside a string, so it is taken for a comment only at the start of a line. */
function withoutComment(line: string): string {
  if (/^\s*#/.test(line)) return '';
  const afterQuotes = Math.max(line.lastIndexOf('"'), line.lastIndexOf("'")) + 1;
  const start = line.slice(afterQuotes).search(/\s#/);
  return start < 0 ? line : line.slice(0, afterQuotes + start);
}

/** As in section 5.2 of YAML 1.2: with no mark, the first character is ASCII, so UTF-16 shows as a zero byte. */
export function encodingOf([first, second]: Buffer): string {
  if ((first === 0xff && second === 0xfe) || second === 0) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || first === 0) return 'utf-16be';
  return 'utf-8';
}
