import { race, raceWithFaults } from '../../scripts/bench/race.ts';
import { stopAtEnd } from '../support/cluster-teardown.ts';
import { ownCluster, test } from '../support/cluster.ts';

test('racing old and current writers lose no increment while connections, the proxy and the server die', async (t) => {
  const bench = { cluster: await ownCluster({ audit: false }), rounds: 1, keep: stopAtEnd };
  t.true((await race(bench, bench.cluster, 20)).lost > 0, 'without the proxy, increments are lost');

  const faults = { cuts: 10, proxyKills: 2, serverKills: 1 };
  t.like(await raceWithFaults(bench, 200, faults), {
    ...faults,
    lost: 0,
    surplus: 0,
    known: { acknowledged: 100 },
    unknown: { acknowledged: 100 },
  });
});
