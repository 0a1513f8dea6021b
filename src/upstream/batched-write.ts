import type { ServerResponse } from 'node:http';

/** A caller that reads slowly leaves no more than this in memory, and one piece. */
const BATCH_BYTES = 64 * 1024;

/**
 * Writes a piece of a streamed answer. Most of a stream's cost is in its system calls, so all the pieces that are ready
 * in one turn of the event loop leave in one. Returns false if the next piece should wait for `drain`.
 */
export function writeBatched(response: ServerResponse, piece: Buffer): boolean {
  if (!response.writableCorked) {
    response.cork();
    // Ending a response uncorks it, and its socket may by then be serving another.
    setImmediate(() => response.writableEnded || response.uncork());
  }
  return response.write(piece) || response.writableLength < BATCH_BYTES;
}
