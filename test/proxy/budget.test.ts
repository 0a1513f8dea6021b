import { setImmediate as nextTurn } from 'node:timers/promises';

import test from 'ava';

import { defaultBudget, MIB, parseBudget } from '../../src/proxy/budget-size.ts';
import { Budget } from '../../src/proxy/budget.ts';
import { callerOf } from '../../src/proxy/caller.ts';
import { takeTurn } from '../../src/upstream/turns.ts';

const BUSY = { code: 429, message: /raise --memory-budget/ };
const budgetOf = (options = {}) => new Budget({ bytes: 96 * MIB, waitMs: 3_600_000, ...options });

/** Opens accounts of `bytes` each until one is refused. */
function fill(open, bytes, interrupt?) {
  const accounts = [];
  try {
    while (accounts.length < 1000) {
      const account = open(accounts.length);
      account.growTo(bytes);
      account.interruptible(interrupt);
      accounts.push(account);
    }
  } catch (error) {
    if (error.code !== 429) throw error;
  }
  return accounts;
}

test("the budget follows the container's limit, or the flag", (t) => {
  t.deepEqual(
    [256, 512, 64].map((limit) => defaultBudget(limit * MIB) / MIB),
    [96, 288, 16],
  );
  for (const none of [0, 2 ** 64]) t.is(defaultBudget(none), 512 * MIB);
  t.deepEqual(['96Mi', '1.5Gi', '100M', '20000000'].map(parseBudget), [96 * MIB, 1536 * MIB, 1e8, 2e7]);
  for (const text of ['96', '96MB', '-1Gi', '', '1Mi']) t.throws(() => parseBudget(text), { message: /at least 16Mi/ });
});

test('one caller leaves room for others, and for its own small requests', (t) => {
  const budget = budgetOf();
  t.is(fill(() => budget.open('a', true), MIB).length, 30);
  t.notThrows(() => budget.open('a', true).growTo(100_000));
  t.notThrows(() => budget.open('b', true).growTo(40 * MIB));
});

test('many callers stay within the budget, and leave room for small requests', (t) => {
  const budget = budgetOf();
  const accounts = fill((i) => budget.open(`caller ${i}`, true), MIB);
  t.is(budget.held, 77 * MIB);
  t.notThrows(() => budget.open('another', true).growTo(100_000));
  for (const account of accounts) account.close();
  t.is(budget.held, 100_000);
});

test('strangers have one share between them, whatever tokens they make up', (t) => {
  const budget = budgetOf();
  const [first] = fill((i) => budget.open(`token ${i}`), MIB);
  t.is(budget.held, 12 * MIB);
  t.throws(() => budget.open('token 0').growTo(MIB), BUSY);
  first.accepted();
  t.is(fill(() => budget.open('token 0'), MIB).length, 29);
});

test('an anonymous caller stays a stranger', (t) => {
  const budget = budgetOf();
  budget.open(undefined).accepted();
  t.is(fill(() => budget.open(undefined), MIB).length, 12);
});

test("a stranger's unfinished upload gives way at once, the oldest first", (t) => {
  const budget = budgetOf();
  const givenUp = [];
  for (let i = 0; i < 14; i++) {
    const account = budget.open(undefined);
    account.growTo(MIB);
    account.interruptible(({ code }) => givenUp.push([i, code]));
  }
  t.deepEqual(givenUp, [
    [0, 429],
    [1, 429],
  ]);
  budget.open('a', true).growTo(75 * MIB);
  t.is(givenUp.length, 12);
});

test("an accepted caller's request gives way only once it has stood still", async (t) => {
  let givenUp = 0;
  const budget = budgetOf({ graceMs: 300 });
  fill(
    () => budget.open('a', true),
    MIB,
    () => givenUp++,
  );
  t.is(givenUp, 0);
  await budget.open('a', true).waitFor(MIB);
  t.is(givenUp, 1);
});

test('those that wait are let in as room comes, accepted callers first', async (t) => {
  const budget = budgetOf();
  const holder = budget.open('a', true);
  holder.growTo(70 * MIB);
  const order = [];
  const waits = [
    ['stranger', false],
    ['b', true],
    ['c', true],
  ].map(async ([key, isVerified]) => {
    const account = budget.open(key, isVerified);
    await account.waitFor(70 * MIB);
    order.push([key, budget.held / MIB]);
    await nextTurn();
    account.close();
  });
  await nextTurn();
  t.deepEqual(order, []);
  holder.close();
  await Promise.all(waits);
  t.deepEqual(order, [
    ['b', 70],
    ['c', 70],
    ['stranger', 70],
  ]);
});

test('a wait ends with a 429, or when its caller leaves', async (t) => {
  const budget = budgetOf({ waitMs: 1 });
  budget.open('a', true).growTo(70 * MIB);
  await t.throwsAsync(budget.open('b', true).waitFor(70 * MIB), BUSY);
  const leaving = budget.open('c', true);
  const waiting = leaving.waitFor(70 * MIB);
  leaving.close();
  await t.throwsAsync(waiting, BUSY);
  t.like(budget, { held: 70 * MIB, refusals: 1 });
});

test('requests that each hold a part do not wait for one another for ever', async (t) => {
  const budget = budgetOf();
  const accounts = ['a', 'b'].map((key) => budget.open(key, true));
  for (const account of accounts) account.growTo(30 * MIB);
  const outcomes = await Promise.allSettled(
    accounts.map(async (account) => account.waitFor(60 * MIB).finally(() => account.close())),
  );
  t.deepEqual(
    outcomes.map(({ status }) => status),
    ['fulfilled', 'rejected'],
  );
});

test("a caller's requests that fill its share and all need more are let on one at a time", async (t) => {
  const budget = budgetOf();
  const accounts = fill(() => budget.open('a', true), 7 * MIB);
  await Promise.all(accounts.map(async (account) => account.waitFor(30 * MIB).then(() => account.close())));
  t.like(budget, { held: 0, refusals: 1 });
});

test('garbage is collected before its memory is given out again, and not for small requests', (t) => {
  let collections = 0;
  const budget = budgetOf({ collect: () => collections++ });
  const use = (bytes) => {
    const account = budget.open('a', true);
    account.growTo(bytes);
    account.close();
  };
  for (let i = 0; i < 2000; i++) use(100_000);
  use(70 * MIB);
  t.is(collections, 0);
  use(70 * MIB);
  t.is(collections, 1);
});

test("one caller's list and small requests leave room for a kubelet's", (t) => {
  const budget = budgetOf();
  budget.open('a', true).growTo(77 * MIB);
  for (const size of [500_000, 1000]) fill(() => budget.open('a', true), size);
  t.notThrows(() => budget.open('kubelet', true).growTo(100_000));
  t.true(budget.held <= 88 * MIB);
});

test("what is held beyond the budget does not take a kubelet's room", (t) => {
  const budget = budgetOf();
  budget.open('a', true).overdraw(100 * MIB);
  t.notThrows(() => budget.open('kubelet', true).growTo(100_000));
  t.throws(() => budget.open('kubelet', true).growTo(MIB), BUSY);
});

test('requests that wait leave room for the small requests of their own caller', async (t) => {
  const budget = budgetOf();
  const accounts = fill(() => budget.open('a', true), 400_000);
  const waits = Promise.allSettled(accounts.map((one) => one.waitFor(9 * MIB).finally(() => one.close())));
  await Promise.resolve();
  t.notThrows(() => budget.open('a', true).growTo(100_000));
  await waits;
  t.is(budget.held, 100_000);
});

test('small requests do not keep the largest from ever fitting', async (t) => {
  const budget = budgetOf({ waitMs: 1 });
  budget.open('kubelet', true).growTo(100_000);
  await t.notThrowsAsync(budget.open('a', true).waitFor(200 * MIB));
});

test('a caller that reads slowly gives back what it holds beyond its share, to a caller within its own', (t) => {
  const budget = budgetOf({ graceMs: 60_000 });
  const slow = budget.open('slow', true);
  let givenUp = 0;
  slow.growTo(70 * MIB);
  const later = (ms, key, isVerified, bytes) => () => {
    const now = performance.now.bind(performance);
    performance.now = () => now() + ms;
    try {
      slow.interruptible(() => givenUp++);
      budget.open(key, isVerified).growTo(bytes);
    } finally {
      performance.now = now;
    }
  };
  t.throws(later(0, 'kubelet', true, 18 * MIB), BUSY);
  t.throws(later(121_000, 'stranger', false, 9 * MIB), BUSY);
  t.throws(later(121_000, 'another list', true, 70 * MIB), BUSY);
  t.notThrows(later(121_000, 'kubelet', true, 18 * MIB));
  t.is(givenUp, 1);
});

test('callers that wait take turns, however many requests each has', async (t) => {
  const budget = budgetOf();
  const order = [];
  const waits = ['a', 'a', 'a', 'kubelet'].map(async (key) => {
    const account = budget.open(key, true);
    await account.waitFor(70 * MIB);
    order.push(key);
    account.close();
  });
  await Promise.all(waits);
  t.deepEqual(order, ['a', 'kubelet', 'a', 'a']);
});

test('strangers do not slip past an accepted caller that waits for room', async (t) => {
  const budget = budgetOf();
  const running = budget.open(undefined);
  running.growTo(8 * MIB);
  const order = [];
  const waits = [
    ['kubelet', true, 71 * MIB],
    ['stranger', false, 8 * MIB],
  ].map(async ([key, isVerified, bytes]) => {
    const account = budget.open(key, isVerified);
    await account.waitFor(bytes);
    order.push(key);
    account.close();
  });
  await takeTurn();
  running.close();
  await Promise.all(waits);
  t.deepEqual(order, ['kubelet', 'stranger']);
});

test('a deadlock is broken while other requests run', async (t) => {
  const budget = budgetOf();
  budget.open('running', true).growTo(MIB);
  const accounts = ['a', 'b'].map((key) => budget.open(key, true));
  for (const account of accounts) account.growTo(30 * MIB);
  const waits = accounts.map((account) => account.waitFor(60 * MIB).finally(() => account.close()));
  t.deepEqual(
    (await Promise.allSettled(waits)).map(({ status }) => status),
    ['fulfilled', 'rejected'],
  );
});

test('a request that ends while room is made for it holds nothing', (t) => {
  const budget = budgetOf();
  const [first, second] = [budget.openArrival(), budget.openArrival()];
  first.growTo(40 * MIB);
  first.interruptible(() => second.close());
  second.growTo(40 * MIB);
  t.is(budget.held, 0);
});

test('a token is one caller, however its header is written', (t) => {
  const keyOf = (headers) => callerOf({ credentials: 'none', headers }).key;
  const key = keyOf({ authorization: 'Bearer a' });
  t.is(keyOf({ authorization: 'bEARER a more words' }), key);
  t.is(keyOf({ authorization: 'Bearer a', 'impersonate-user': ['jane'] }), key);
  t.not(keyOf({ authorization: 'Bearer b' }), key);
  for (const headers of [{}, { authorization: 'Basic a' }, { authorization: 'Bearer  a' }])
    t.is(keyOf(headers), undefined);
});

test("of one caller's requests, one that is under way goes before one that has not begun", async (t) => {
  const budget = budgetOf();
  const [fresh, underWay] = [budget.open('a', true), budget.open('a', true)];
  underWay.growTo(7 * MIB);
  const order = [];
  const waits = Object.entries({ fresh, underWay }).map(async ([name, account]) => {
    await account.waitFor(12 * MIB);
    order.push(name);
  });
  await Promise.all(waits);
  t.deepEqual(order, ['underWay', 'fresh']);
});
