import test from 'ava';
import fc from 'fast-check';
import { loadSettings } from '../../src/config/load.ts';
import { compilePattern, covers, mayBeSlow } from '../../src/config/pattern.ts';
import { save } from '../support/saved-files.ts';

// A backtracking engine would need years for the last two, so this needs no clock.
test('no User-Agent or node name keeps a rule busy', async (t) => {
  const patterns = ['.*operator.*', '^(a+)+$', '.*a.*a.*a.*a.*a.*a.*a.*b'];
  const clients = patterns.map((userAgent) => ({ userAgent, version: '1.15' }));
  const registrationTaints = [{ nodeName: '^(a+)+$', taints: ['a:NoSchedule'] }];
  const settings = await loadSettings(save({ config: JSON.stringify({ clients, registrationTaints }) }), undefined);
  const text = `${'a'.repeat(1000)}!${'a'.repeat(60_000)}`;
  t.is(settings.clients.identify(text).release, undefined);
  t.is(settings.clients.identify(`my-operator/${text}`).release, 15);
  t.false(settings.registrationTaints[0].nodeName.test(text));
});

test('a pattern sees the first 1,024 characters', (t) => {
  const found = (at: number) => compilePattern('(?<!x)b').test(`${'a'.repeat(at)}b`);
  t.deepEqual([found(1023), found(1024)], [true, false]);
});

test('only a pattern that must backtrack, and repeats something, may be slow', (t) => {
  const slow = (source: string) => mayBeSlow(compilePattern(source));
  t.true(['^(?!b)(a+)+$', '(a*)\\1', '(a{1,40}){1,40}b'].every(slow));
  t.false(['.*operator.*', '^(?!kubectl)', '^[0-9a-f+]{40}\\+'].some(slow));
});

const COVERS: [wide: string | undefined, narrow: string | undefined, expected: boolean][] = [
  [undefined, '^a/', true],
  ['.*', undefined, true],
  ['^.*$', '^a/', true],
  ['^manager', '^manager/v0\\.0\\.0', true],
  ['.*operator.*', '^db-operator/', true],
  ['operator', '.*db-operator', true],
  ['^(a|b)/', '^b/v1', true],
  ['^kube', '^(kubelet|kube-proxy)/', true],
  ['^kube', '^kubelet|^kubectl', true],
  ['^a\\d$', '^a1$', true],
  ['^a/', undefined, false],
  ['^manager/v0', '^manager/', false],
  ['^operator', 'operator', false],
  ['^a$', '^a', false],
  ['^ab', '^ab?', false],
  ['^kube', '^kubelet|^oc', false],
  ['^a(?!b)', '^a', false],
];

test('one pattern covers another', (t) => {
  const compile = (source?: string) => (source === undefined ? undefined : compilePattern(source));
  for (const [wide, narrow, expected] of COVERS) {
    t.is(covers(compile(wide), compile(narrow)), expected, `${wide} and ${narrow}`);
  }
});

test("patterns match as JavaScript's own do, and none is wrongly said to cover another", (t) => {
  const parts = 'a a b b / ^ $ | . .* ? + * (a|b) (?:a|) (?!a) (?<=a) [^a] \\b \\/ \\. {2}'.split(' ');
  const sources = fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 4 }).map((list) => list.join(''));
  const valid = sources.filter((source) => {
    try {
      return Boolean(new RegExp(source));
    } catch {
      return false;
    }
  });
  const texts = [''];
  for (const text of texts) if (text.length < 3) texts.push(...['a', 'b', '/', '.'].map((char) => text + char));
  const holds = fc.property(valid, valid, (first, second) => {
    const [wide, narrow] = [compilePattern(first), compilePattern(second)];
    const [plain, covered] = [new RegExp(first), covers(wide, narrow)];
    return texts.every(
      (text) => wide.test(text) === plain.test(text) && (!covered || wide.test(text) || !narrow.test(text)),
    );
  });
  t.notThrows(() => fc.assert(holds, { seed: 1, numRuns: 2000 }));
});
