import test from 'ava';

import { readConfiguration } from '../../src/config/configuration.ts';
import { readDocuments } from '../../src/config/documents.ts';
import { InputError } from '../../src/config/input-error.ts';
import { save } from '../support/saved-files.ts';

const read = (text, options?) => readDocuments(save({ 'file.yaml': text }), options);
const refusal = (message) => ({ instanceOf: InputError, message });

test('a deeply nested file is refused', async (t) => {
  for (const step of ['- ', '[', '{a: ', '? ']) {
    await t.throwsAsync(read(`a:\n  ${step.repeat(3000)}x`), refusal(/:2: is nested more than 200 levels deep/), step);
  }
  const nested = (inner) => `${'['.repeat(150)}${inner}${']'.repeat(150)}`;
  await t.throwsAsync(read(`a: &a ${nested('')}\nb: ${nested('*a')}`), refusal(/:2: this alias nests more than 200/));
});

test('aliases work until they expand too far', async (t) => {
  const [{ value }] = await read(`a: &a x\nb: [${'*a,'.repeat(10_000)}]`);
  t.is(value.b.length, 10_000);
  const doubling = Array.from({ length: 40 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`).join('\n');
  await t.throwsAsync(read(`a0: &a0 x\n${doubling}`), refusal(/aliases expand too far/));
});

test('a serving proxy limits the size of a file and of each document', async (t) => {
  await t.throwsAsync(read(`#${'-'.repeat(16 << 20)}`), refusal(/larger than the limit of 16 MiB/));
  t.deepEqual(await read(`#${'-'.repeat(16 << 20)}`, { offline: true }), []);
  const half = `a: 1\n${'#\n'.repeat(70_000)}b: 1\n`;
  await t.throwsAsync(read(half + half), refusal(/more than 250000 YAML tokens; split it with ---/));
  t.is((await read(`${half}---\n${half}`)).length, 2);
});

test('a flood of mistakes is refused with the first of them', async (t) => {
  await t.throwsAsync(read(`a: 1\n${']'.repeat(1e6)}`), refusal(/:2: not valid YAML/));
  await t.throwsAsync(read(']'.repeat(1000)), refusal(/:1: not valid YAML/));
  const { problems } = await t.throwsAsync(read(`a: "${'\\q\n '.repeat(100_000)}"`), refusal(/:1: unknown escape/));
  t.is(problems.length, 100);
});

test('each of many groups that share a key is named once', async (t) => {
  const annotations = Array.from({ length: 600 }, () => ({ keys: ['a.io/a', 'b.io/a'] }));
  const file = save({ 'file.json': JSON.stringify({ annotations }, undefined, 1) });
  const { problems } = await t.throwsAsync<InputError>(readConfiguration(file), refusal(/is already in the group/));
  t.is(problems.length, 599);
});
