/**
 * The promise, on random edits: an old client's write has the result of a current client's, or carries a `Warning`, or is
 * refused. For a longer search: `WRITES=20000 SEED=1 npx ava --timeout 2h test/cluster/differential.test.ts`.
 */
import fc from 'fast-check';
import { Agent, request } from 'undici';

import { equal } from '../../src/api/json.ts';
import { encodeProtobuf } from '../../src/codec/protobuf/object.ts';
import { createMergePatch } from '../../src/merge/merge-patch.ts';
import { project } from '../../src/merge/project.ts';
import { knows } from '../merge/cases.ts';
import { userAgentOf } from '../support/agents.ts';
import { MERGE_PATCH, ownCluster, PROTOBUF, sharedCluster, test, uniqueName } from '../support/cluster.ts';
import { proxyWarning } from '../support/differential.ts';
import { startProxy } from '../support/proxy.ts';
import { editAtRandom } from '../support/random-edits.ts';
import { RICH_OBJECTS, type RichObject } from '../support/rich-objects.ts';

const SEED = Number(process.env.SEED ?? 1);
const WRITES = Number(process.env.WRITES ?? 600);

/** One write in so many is also sent with no proxy. */
const CONTROL_EVERY = 11;

const JSON_TYPE = 'application/json';
/** Each gives the method, the content type and the body for an edit of what the client read. */
const STYLES = {
  'JSON PUT': (_read, edited) => ['PUT', JSON_TYPE, JSON.stringify(edited)],
  'protobuf PUT': (_read, edited, release) => ['PUT', PROTOBUF, encodeProtobuf(edited, release)],
  'merge patch': (read, edited) => ['PATCH', MERGE_PATCH, JSON.stringify(createMergePatch(read, edited))],
};

const OUTCOMES = ['right', 'right, warned', 'different, warned', 'refused', 'different, silent'] as const;
type Outcome = (typeof OUTCOMES)[number];

/** Every write is a dry run, so the server defaults and validates it, and the next edit starts from the same object. */
function dryRunsOn({ url, ca }, token: string, t) {
  const dispatcher = new Agent({ connect: { ca } });
  t.teardown(() => dispatcher.destroy());
  return async (path: string, release: number, [method, type, body]) => {
    const headers = {
      authorization: `Bearer ${token}`,
      'user-agent': userAgentOf(`1.${release}`),
      'content-type': type,
      accept: JSON_TYPE,
    };
    const answer = await request(`${url}${path}?dryRun=All`, { dispatcher, method, headers, body });
    const json: any = await answer.body.json();
    // The proxy shows one to old clients, and it is never stored.
    delete json.metadata.selfLink;
    return { status: answer.statusCode, json, warning: proxyWarning(answer.headers) };
  };
}

async function create(cluster, { collection, object, status }: RichObject, t) {
  const [name, namespace] = [uniqueName('rich'), await cluster.namespace()];
  const path = `${collection.replace('NS', namespace)}/${name}`;
  await cluster.admin.create(collection.replace('NS', namespace), { ...object, metadata: { name } });
  t.teardown(() => cluster.admin.delete(path));
  if (status) await cluster.admin.change(`${path}/status`, { status });
  // These would record who wrote and when, which always differs. Once they are reset, the server records no more.
  return { path, stored: await cluster.admin.change(path, { metadata: { managedFields: [{}] } }) };
}

function outcomeOf(current, proxied): Outcome {
  // By the proxy, or by the server when a kept or dropped field makes the object invalid.
  if (proxied.status === 422) return 'refused';
  if (proxied.status !== 200) throw new Error(`the proxy answered ${proxied.status}: ${proxied.json.message}`);
  if (equal(current.json, proxied.json)) return proxied.warning ? 'right, warned' : 'right';
  return proxied.warning ? 'different, warned' : 'different, silent';
}

test("random edits have a current client's result, or a warning, or are refused", async (t) => {
  // A long run would fill the shared server's audit log.
  const cluster = await (process.env.WRITES ? ownCluster({ audit: false }) : sharedCluster());
  const direct = dryRunsOn(cluster, cluster.adminUser.token, t);
  const proxy = dryRunsOn(await startProxy(cluster), cluster.adminUser.token, t);
  const silent: string[] = [];
  /** Whether the old client's write has the right result with no proxy. */
  const controls: boolean[] = [];

  const tallies = await Promise.all(
    RICH_OBJECTS.map(async (rich, index) => {
      const { path, stored } = await create(cluster, rich, t);
      const [numbers] = fc.sample(fc.infiniteStream(fc.nat()), {
        seed: SEED * 100 + index,
        numRuns: 1,
        unbiased: true,
      });
      const dice = (limit: number) => numbers!.next().value % limit;
      const pick = (options) => options[dice(options.length)];
      const tally = {
        kind: stored.kind,
        invalid: 0,
        ...Object.fromEntries(OUTCOMES.map((each) => [each, 0])),
      };

      for (let done = index; done < WRITES;) {
        const [release, part, style] = [pick(rich.releases), pick(rich.parts), pick(Object.keys(STYLES))];
        const client = knows(release, rich.kind);
        const target = part === 'status' ? `${path}/status` : path;
        const edited = structuredClone(stored);
        const edits = editAtRandom(edited, part, client, dice);

        const current = await direct(target, 34, STYLES[style](stored, edited, 34));
        const write = STYLES[style](project(stored, client), project(edited, client), release);
        const proxied = await proxy(target, release, write);
        const label = `${stored.kind}, 1.${release}, ${style}: ${edits.join('; ')}`;
        if (current.status !== 200) {
          // An edit that fails directly must not become a quiet success.
          if (proxied.status === 200 && !proxied.warning) silent.push(`${label} (directly: ${current.json.message})`);
          if (++tally.invalid > 20 * WRITES) throw new Error(`hardly any edit is valid: ${current.json.message}`);
          continue;
        }
        const outcome = outcomeOf(current, proxied);
        if (outcome === 'different, silent') silent.push(label);
        tally[outcome]++;
        if (done % CONTROL_EVERY === 0) controls.push(equal((await direct(target, release, write)).json, current.json));
        done += RICH_OBJECTS.length;
      }
      return tally;
    }),
  );

  const total = (column: string) => tallies.reduce((sum, tally) => sum + tally[column], 0);
  for (const tally of tallies) t.log(JSON.stringify(tally));
  t.log(
    JSON.stringify(
      Object.fromEntries(
        Object.keys(tallies[0]!)
          .slice(1)
          .map((column) => [column, total(column)]),
      ),
    ),
  );
  const wrongDirectly = controls.filter((isRight) => !isRight).length;
  t.log(`without the proxy, ${wrongDirectly} of ${controls.length} go wrong`);
  t.deepEqual(silent.slice(0, 40), []);
  t.true(total('refused') <= 0.04 * WRITES, 'at most 4% are refused');
  t.true(
    total('right, warned') <= 0.1 * (total('right') + total('right, warned')),
    'at most 10% of right results warn',
  );
  t.true(wrongDirectly > controls.length / 2, 'most edits go wrong without the proxy');
});
