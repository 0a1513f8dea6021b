// The child process of `readClientBinary`.
import { json } from 'node:stream/consumers';

import { formatRelease } from '../api/release.ts';
import { toolOf } from './advice.ts';
import type { ClientBinary } from './client-binary.ts';
import { whyNoClient } from './image/image.ts';
import { readPath } from './local.ts';
import { UnreadableError } from './unreadable.ts';

async function read(path: string): Promise<ClientBinary> {
  const contents = await readPath(path);
  if (contents.type === 'program') {
    const { program } = contents;
    if (program.release === undefined) return { cause: program.cause };
    return { release: program.release, doubt: program.doubt, tool: toolOf(path, program) };
  }
  const [first, ...others] = contents.images.flatMap((image) => image.clients());
  if (first === undefined) return { cause: whyNoClient(contents.images[0]!) };
  const rival = others.find(({ release }) => release !== first.release);
  if (rival === undefined) return { release: first.release, doubt: first.doubt, tool: toolOf(first.path, first) };
  const both = [first, rival].map((each) => `${each.path} is ${formatRelease(each.release)}`);
  return { cause: `holds programs of different releases, so name one: ${both.join(', and ')}` };
}

const result = await read((await json(process.stdin)) as string).catch((error: unknown): ClientBinary => {
  if (error instanceof UnreadableError) return { cause: error.message };
  throw error;
});
process.stdout.write(JSON.stringify(result));
