/** Writes docs/flags.md from the text of `--help`. */
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

import { COMMANDS, type CommandName } from '../src/cli/commands.ts';
import { helpFor } from '../src/cli/help.ts';

const INTRODUCTION = `# Commands and flags

This page is the output of \`--help\`. After changing a flag, run \`npx tsx scripts/flag-reference.ts\`.

The exit code is 0 for success, a shutdown included; 2 for a fault in the command line; and 1 for any other failure.
`;

export function flagReference(): string {
  const names = Object.keys(COMMANDS) as CommandName[];
  return [INTRODUCTION, ...names.map((name) => `## ${name}\n\n\`\`\`text\n${helpFor(name)}\`\`\`\n`)].join('\n');
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(new URL('../docs/flags.md', import.meta.url), flagReference());
}
