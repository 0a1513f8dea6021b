import { MAGIC } from './build-info.ts';
import { type Bytes, elfSegments } from './elf.ts';

/** What starts a part of a program that `readBuildInfo` may ask for, and how much to keep from there on. */
const LANDMARKS = [
  // The header of the build information. From Go 1.18 the information itself follows it.
  { bytes: MAGIC, length: 1 << 20, most: 4 },
  // Before that, it leads by way of two variables to the list of modules, which starts with this mark, and to the version.
  { bytes: Buffer.from('3077af0c9274080241e1c107e6d618e6', 'hex'), length: 512 << 10, most: 8 },
  { bytes: Buffer.from('go1.'), length: 64, most: 20_000 },
];

/** The ELF header and the program headers. */
const HEAD_LENGTH = 4096;

/** Go's linker puts those variables near the end of the last data segment, and a C linker puts them near its start. */
const DATA_LENGTH = 3 << 20;

interface Excerpt {
  readonly offset: number;
  readonly content: Buffer;
}

/**
 * Build information is found by following pointers, some of them backwards, and a program inside a compressed layer can
 * be read only once, from its start. So this keeps the few parts that the pointers can lead to. The rest reads as zeros.
 */
export class Excerpts implements Bytes {
  size = 0;
  readonly #kept: Excerpt[] = [];
  readonly #counts = new Map<object, number>();
  #unfinished: Excerpt[] = [];

  constructor() {
    this.#start(0, HEAD_LENGTH);
  }

  /** `window` is at `offset` in the file. It repeats the end of the one before, so that no landmark is cut in two. */
  take(window: Buffer, offset: number): void {
    for (const landmark of LANDMARKS) {
      const { bytes, length, most } = landmark;
      let count = this.#counts.get(landmark) ?? 0;
      let at = window.indexOf(bytes, Math.max(0, this.size - offset - bytes.length + 1));
      for (; at >= 0 && count < most; at = window.indexOf(bytes, at + 1), count++) this.#start(offset + at, length);
      this.#counts.set(landmark, count);
    }
    const completesHead = this.size < HEAD_LENGTH && offset + window.length >= HEAD_LENGTH;
    this.size = offset + window.length;
    this.#fill({ offset, content: window });
    if (!completesHead) return;
    this.#startData();
    this.#fill({ offset, content: window });
  }

  read(offset: number, length: number): Buffer {
    const content = Buffer.alloc(offset < this.size ? Math.min(length, this.size - offset) : 0);
    // The oldest comes last: it started before its bytes went by, and so has them all.
    for (const excerpt of this.#kept.toReversed()) copyOverlap(excerpt, { offset, content });
    return content;
  }

  #startData(): void {
    const file = { size: Number.MAX_SAFE_INTEGER, read: this.read.bind(this) };
    const data = elfSegments(file)?.findLast(({ writable }) => writable);
    if (data === undefined) return;
    const length = Math.min(data.size, DATA_LENGTH);
    for (const offset of new Set([data.offset, data.offset + data.size - length])) this.#start(offset, length);
  }

  #fill(part: Excerpt): void {
    for (const excerpt of this.#unfinished) copyOverlap(part, excerpt);
    this.#unfinished = this.#unfinished.filter((excerpt) => excerpt.offset + excerpt.content.length > this.size);
  }

  #start(offset: number, length: number): void {
    const excerpt = { offset, content: Buffer.alloc(length) };
    this.#kept.push(excerpt);
    this.#unfinished.push(excerpt);
  }
}

function copyOverlap(from: Excerpt, to: Excerpt): void {
  const start = Math.max(from.offset, to.offset);
  const end = Math.min(from.offset + from.content.length, to.offset + to.content.length);
  if (start < end) from.content.copy(to.content, start - to.offset, start - from.offset, end - from.offset);
}
