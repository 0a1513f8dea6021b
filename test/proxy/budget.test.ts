import { setImmediate as nextTurn } from 'node:timers/promises';

import test from 'ava';

import { defaultBudget, MIB, parseBudget } from '../../src/proxy/budget-size.ts';
import { Budget } from '../../src/proxy/budget.ts';

const BUSY = { code: 429, message: /raise --memory-budget/ };
const budgetOf = (options = {}) => new Budget({ bytes: 96 * MIB, ...options });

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
