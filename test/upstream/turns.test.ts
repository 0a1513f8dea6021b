import test from 'ava';

import { takeTurn } from '../../src/upstream/turns.ts';

test('steps that are ready together run in order, each in a turn of the event loop of its own', async (t) => {
  const events = [];
  await Promise.all(
    [1, 2, 3].map(async (step) => {
      await takeTurn();
      events.push(step);
      setImmediate(() => events.push('turn'));
    }),
  );
  t.deepEqual(events, [1, 'turn', 2, 'turn', 3]);
});
