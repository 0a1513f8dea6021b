import fc from 'fast-check';

/** A pod template with every sort of list: merged by key, merged as a set, and replaced. */
export const PATCH_TARGET = {
  metadata: { labels: { a: '1', b: '2' }, finalizers: ['x.io/a', 'x.io/b', 'x.io/c'] },
  spec: {
    containers: ['a', 'b', 'c', 'd'].map((name) => ({
      name,
      image: 'old',
      env: [
        { name: 'A', value: '1' },
        { name: 'B', value: '2' },
      ],
      args: ['1', '2'],
    })),
  },
};

const subset = (values: string[]) => fc.shuffledSubarray(values);
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });

/** A merged list and, half of the time, a `$setElementOrder` that agrees with it. */
function mergedList(field: string, names: string[], edit: fc.Arbitrary<object>) {
  const action = fc.oneof(edit, edit, fc.constantFrom('delete', 'order only'));
  return fc
    .tuple(subset(names), fc.array(action, { minLength: names.length, maxLength: names.length }), fc.boolean())
    .map(([chosen, actions, ordered]) => {
      const entries = chosen.map((name, index) => ({ name, action: actions[index]! }));
      const order = entries.filter(({ action }) => action !== 'delete').map(({ name }) => ({ name }));
      const items = entries
        .filter(({ action }) => action !== 'order only')
        .map(({ name, action }) =>
          action === 'delete' ? { name, $patch: 'delete' } : { name, ...(action as object) },
        );
      return { ...(items.length > 0 && { [field]: items }), ...(ordered && { [`$setElementOrder/${field}`]: order }) };
    });
}

const merged = (...parts: fc.Arbitrary<object>[]) => fc.tuple(...parts).map((all) => Object.assign({}, ...all));
const labels = fc.dictionary(fc.constantFrom('a', 'b', 'z'), fc.constantFrom('new', null), { noNullPrototype: true });
const container = merged(
  fc.constant({ image: 'new' }),
  some({ args: fc.option(subset(['1', '2', '3'])) }),
  mergedList('env', ['A', 'B', 'Y', 'Z'], fc.constant({ value: 'new' })),
);

/** Well-formed strategic patches of `PATCH_TARGET`. */
export const strategicPatches = some({
  metadata: some({
    labels: fc.oneof(labels, fc.constantFrom({ $patch: 'replace', z: 'new' }, { $patch: 'delete' }, null)),
    finalizers: subset(['x.io/a', 'x.io/b', 'x.io/z']),
    '$deleteFromPrimitiveList/finalizers': subset(['x.io/c', 'x.io/y']),
  }),
  spec: fc.oneof(
    { weight: 4, arbitrary: mergedList('containers', ['a', 'b', 'c', 'd', 'y', 'z'], fc.constant({ image: 'new' })) },
    { weight: 4, arbitrary: mergedList('containers', ['a', 'b', 'c', 'd'], container) },
    { weight: 1, arbitrary: fc.constant({ containers: [{ name: 'z', image: 'new' }, { $patch: 'replace' }] }) },
    {
      weight: 1,
      arbitrary: fc.constant({ containers: [{ name: 'b', image: 'new', $retainKeys: ['name', 'image'] }] }),
    },
  ),
});

/** Patches of any type and shape, most of them malformed, made of the words that the patch code acts on. */
export const wildPatches = (() => {
  const word = fc.constantFrom(
    ...'metadata spec containers env labels finalizers name a A image __proto__ replace delete $patch $retainKeys'.split(
      ' ',
    ),
    ...['containers', 'env', 'finalizers', '__proto__'].flatMap((name) => [
      `$setElementOrder/${name}`,
      `$deleteFromPrimitiveList/${name}`,
    ]),
  );
  const { value, object } = fc.letrec<any>((tie) => ({
    value: fc.oneof(
      { maxDepth: 5 },
      fc.oneof(word, fc.constantFrom(null, 0, true)),
      fc.array(tie('value'), { maxLength: 3 }),
      tie('object'),
    ),
    object: fc.array(fc.tuple(word, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
  }));
  const pointer = fc
    .tuple(
      fc.constantFrom('', '/metadata', '/spec/containers', '/spec/containers/0', '/spec/containers/1/env'),
      fc.array(fc.oneof(word, fc.constantFrom('0', '-', '-1', '99', '', '~1')), { maxLength: 2 }),
    )
    .map(([start, steps]) => [start, ...steps].join('/'));
  const op = fc.constantFrom('add', 'remove', 'replace', 'move', 'copy', 'test');
  const operation = fc.record({ op, path: pointer, from: pointer, value }, { noNullPrototype: true });
  const inContainers = fc.array(merged(object, fc.constant({ name: 'a' })), { maxLength: 3 });
  const body = fc.oneof(value, some({ metadata: object, spec: fc.oneof(object, some({ containers: inContainers })) }));
  return fc.oneof(
    fc.record({ type: fc.constantFrom('merge', 'strategic', 'strategic', 'json'), body }),
    fc.record({ type: fc.constant('json'), body: fc.array(operation, { maxLength: 3 }) }),
  ) as fc.Arbitrary<any>;
})();
