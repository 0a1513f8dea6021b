/** The linter keeps the layers of docs/architecture.md. */
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

import test from 'ava';

import { temporaryDirectory } from '../support/cluster-teardown.ts';

const ROOT = fileURLToPath(new URL('../../', import.meta.url));

/** Lints these files with the project's configuration, and returns those that break a restriction. */
function offenders(files: Record<string, string>) {
  const project = temporaryDirectory();
  copyFileSync(join(ROOT, '.oxlintrc.json'), join(project, '.oxlintrc.json'));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(project, path)), { recursive: true });
    writeFileSync(join(project, path), text);
  }
  const oxlint = join(ROOT, 'node_modules/.bin/oxlint');
  const { stdout } = spawnSync(oxlint, ['--format=json'], { cwd: project, encoding: 'utf8' });
  const restricted = JSON.parse(stdout).diagnostics.filter(({ code }) => code.includes('no-restricted'));
  return [...new Set<string>(restricted.map(({ filename }) => filename))].sort();
}

test('no layer may import the command line, so a new layer must be given its place', (t) => {
  const layers = readdirSync(join(ROOT, 'src')).filter((layer) => layer !== 'cli');
  const files = Object.fromEntries(layers.map((layer) => [`src/${layer}/a.ts`, "export * from '../cli/a.ts';"]));
  t.deepEqual(offenders(files), Object.keys(files).sort());
});

test('an import may point down and not up, and a pure layer has no HTTP, clock or logger', (t) => {
  const wrong = {
    'src/merge/up.ts': "export type { Plan } from '../skew/plan.ts';",
    'src/shims/views/up.ts': "export * from '../../proxy/send.ts';",
    'src/skew/clock.ts': 'export const now = Date.now();',
    'src/skew/console.ts': "console.log('a');",
    'src/skew/http.ts': "export type { IncomingMessage } from 'node:http';",
    'src/skew/logger.ts': "export { pino } from 'pino';",
    'src/skew/timer.ts': "export { setTimeout } from 'node:timers/promises';",
  };
  const right = {
    'src/proxy/clock.ts': 'export const now = Date.now();',
    'src/skew/down.ts': "export * from '../merge/restore.ts';",
  };
  t.deepEqual(offenders({ ...wrong, ...right }), Object.keys(wrong));
});
