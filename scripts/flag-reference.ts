/** Writes docs/flags.md from the text of `--help`. */
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

import { COMMANDS, type CommandName } from '../src/cli/commands.ts';
import { helpFor } from '../src/cli/help.ts';

const INTRODUCTION = `# Commands and flags

This page is generated from \`--help\`. A flag that several commands share is described once, under \`serve\`.

The exit code is 0 for success, a shutdown included; 2 for a fault in the command line; and 1 for any other failure.
`;

/** A flag's line in a command's help, and the indented description below it. */
const ENTRY = /^ {2}(--[a-z-]+).*\n(?: {6}.*\n)+/gm;

export function flagReference(): string {
  return [INTRODUCTION, ...(Object.keys(COMMANDS) as CommandName[]).map(sectionFor)].join('\n');
}

function sectionFor(name: CommandName): string {
  const described: string[] = name === 'serve' ? [] : (helpFor('serve').match(ENTRY) ?? []);
  const shared: string[] = [];
  const help = helpFor(name).replaceAll(ENTRY, (entry, flag: string) => {
    if (!described.includes(entry)) return entry;
    shared.push(`\`${flag}\``);
    return '';
  });
  const others = shared.length > 0 ? `\nIt also takes these flags of [serve](#serve): ${shared.join(', ')}.\n` : '';
  return `## ${name}\n\n\`\`\`text\n${help}\`\`\`\n${others}`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(new URL('../docs/flags.md', import.meta.url), flagReference());
}
