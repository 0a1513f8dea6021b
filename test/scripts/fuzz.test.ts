import { rmSync } from 'node:fs';

import test from 'ava';

import { startProcess } from '../../scripts/cluster/process.ts';

async function fuzz(...args: string[]) {
  const child = startProcess(process.execPath, ['--import=tsx', 'scripts/fuzz/main.ts', ...args]);
  return { code: await child.exited, output: child.output() };
}

test('mutated input makes no parser crash, hang or answer 500', async (t) => {
  // The time that a case takes is judged only by a run of one's own, on a quiet machine.
  const { code, output } = await fuzz('--seed', '1', '--cases', '60', '--slow-ms', '60000');
  t.is(code, 0, output);
  t.regex(output, /\| protobuf \| [1-9]\d* \| [1-9]\d* \| 0 \|/);
});

test('a case that fails is named, so that it can be run again alone', async (t) => {
  const { code, output } = await fuzz('--seed', '7', '--only', 'crd', '--case', '3', '--slow-ms', '0');
  t.is(code, 1);
  t.regex(output, /FAILED: npm run fuzz -- --seed 7 --only crd --case 3\n/);
  t.teardown(() => rmSync(/input is in (.+)\/crd-3/.exec(output)[1], { recursive: true }));
});
