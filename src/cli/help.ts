import { readFileSync } from 'node:fs';

import { COMMANDS, type CommandName } from './commands.ts';
import type { Command, Flag } from './flags.ts';

const WIDTH = 100;

const OVERVIEW =
  'A reverse proxy for kube-apiserver that stops old clients from erasing the fields that they do not know.';
const VARIABLES =
  'Every flag can also be set as KUBE_SKEW_PROXY_<FLAG>, such as KUBE_SKEW_PROXY_LOG_LEVEL=debug. A switch takes true ' +
  'or false, a repeatable flag takes a list with commas, and the command line wins.';

export function version(): string {
  const manifest = readFileSync(new URL('../../package.json', import.meta.url), 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}

/** The text of `--help`. That of the default command also lists the others. */
export function helpFor(name: CommandName): string {
  const command: Command = COMMANDS[name];
  const flags = Object.entries(command.flags).map(describeFlag);
  const commands = Object.entries(COMMANDS).map(([other, { summary }]) => `  ${usageOf(other)}\n${wrap(summary, 6)}`);
  const sections =
    name === 'serve'
      ? [
          wrap(OVERVIEW, 0),
          'Usage: kube-skew-proxy [COMMAND] [FLAGS]\n       kube-skew-proxy [COMMAND] --help\n       kube-skew-proxy --version',
          `Commands:\n${commands.join('\n')}`,
          `Flags of serve:\n${flags.join('\n')}`,
          wrap(VARIABLES, 0),
        ]
      : [
          wrap(command.summary, 0),
          `Usage: kube-skew-proxy ${usageOf(name)}`,
          ...(flags.length > 0 ? [`Flags:\n${flags.join('\n')}`] : []),
        ];
  return `${sections.join('\n\n')}\n`;
}

function usageOf(name: string): string {
  const { flags, argument }: Command = COMMANDS[name as CommandName];
  return [name, Object.keys(flags).length > 0 && '[FLAGS]', argument].filter(Boolean).join(' ');
}

function describeFlag([name, flag]: [string, Flag]): string {
  const fallback = flag.default ?? flag.otherwise;
  const text = [flag.help, flag.repeatable && 'Repeatable.', fallback && `Default: ${fallback}.`];
  return `  --${name}${flag.value ? ` ${flag.value}` : ''}\n${wrap(text.filter(Boolean).join(' '), 6)}`;
}

function wrap(text: string, indent: number): string {
  const lines = text.match(new RegExp(`\\S.{0,${WIDTH - indent - 1}}(?=\\s|$)`, 'g')) ?? [];
  return lines.map((line) => ' '.repeat(indent) + line).join('\n');
}
