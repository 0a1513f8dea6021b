/**
 * A Go string is any bytes, and some are not UTF-8: a container's termination message, cut in the middle of a
 * character. Each stray byte becomes a lone surrogate, U+DC80 to U+DCFF, which valid UTF-8 never gives, and is
 * turned back when encoded.
 */
import { isUtf8 } from 'node:buffer';

const ESCAPE_BASE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;

export function decodeText(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString('utf8', start, end);
  if (!text.includes('\ufffd')) return text;
  const part = bytes.subarray(start, end);
  return isUtf8(part) ? text : escapeStrayBytes(part);
}

export function encodeText(text: string): Buffer {
  if (!holdsStrayBytes(text)) return Buffer.from(text);
  const bytes = Buffer.allocUnsafe(Buffer.byteLength(text));
  let length = 0;
  for (const [i, part] of text.split(ESCAPED_BYTE).entries()) {
    if (i % 2 === 0) length += bytes.write(part, length);
    else bytes[length++] = part.charCodeAt(0) - ESCAPE_BASE;
  }
  return bytes.subarray(0, length);
}

export function holdsStrayBytes(text: string): boolean {
  return ESCAPED_BYTE.test(text);
}

/** Well-formed UTF-8 beyond ASCII (RFC 3629, section 4), else one stray byte. Matched against Latin-1 text. */
const SEQUENCE =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[\x80-\xff]/g;

function escapeStrayBytes(bytes: Buffer): string {
  return bytes
    .toString('latin1')
    .replace(SEQUENCE, (match) =>
      match.length > 1
        ? Buffer.from(match, 'latin1').toString()
        : String.fromCharCode(ESCAPE_BASE + match.charCodeAt(0)),
    );
}
