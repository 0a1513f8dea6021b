/** Random access to a file, so that a binary of hundreds of megabytes is never held whole. */
export interface Bytes {
  readonly size: number;
  /** Shorter than asked for at the end of the file, and empty beyond it. */
  read(offset: number, length: number): Buffer;
}

/** A part of the file, and where it is in memory when the program runs. */
export interface Segment {
  readonly offset: number;
  readonly size: number;
  readonly address: number;
  readonly writable: boolean;
}

const MAGIC = Buffer.from('\x7fELF', 'latin1');
const PT_LOAD = 1;
const PF_W = 2;

/** Where the fields are in the file header and in a program header, by the size of an address. See elf(5). */
const LAYOUTS = {
  4: { table: 28, count: 44, entrySize: 32, flags: 24, offset: 4, address: 8, size: 16 },
  8: { table: 32, count: 56, entrySize: 56, flags: 4, offset: 8, address: 16, size: 32 },
} as const;

/** An unsigned integer of 2, 4 or 8 bytes, or NaN if the buffer ends first. Beyond 2^53 it is only approximate. */
export function integerAt(buffer: Buffer, offset: number, width: number, bigEndian: boolean): number {
  if (offset + width > buffer.length) return NaN;
  if (width === 8) return Number(bigEndian ? buffer.readBigUInt64BE(offset) : buffer.readBigUInt64LE(offset));
  return bigEndian ? buffer.readUIntBE(offset, width) : buffer.readUIntLE(offset, width);
}

/** The loadable segments of an ELF file that lie inside it, or nothing if it is not one. */
export function elfSegments(file: Bytes): Segment[] | undefined {
  const header = file.read(0, 64);
  if (header.length < 64 || !header.subarray(0, 4).equals(MAGIC)) return undefined;
  const width = header[4] === 1 ? 4 : 8;
  const bigEndian = header[5] === 2;
  const layout = LAYOUTS[width];
  const count = integerAt(header, layout.count, 2, bigEndian);
  const table = file.read(integerAt(header, layout.table, width, bigEndian), count * layout.entrySize);

  const segments: Segment[] = [];
  for (let start = 0; start + layout.entrySize <= table.length; start += layout.entrySize) {
    const field = (at: number, bytes: number = width): number => integerAt(table, start + at, bytes, bigEndian);
    const offset = field(layout.offset);
    if (field(0, 4) !== PT_LOAD || offset >= file.size) continue;
    const size = Math.min(field(layout.size), file.size - offset);
    segments.push({ offset, size, address: field(layout.address), writable: (field(layout.flags, 4) & PF_W) !== 0 });
  }
  return segments;
}
