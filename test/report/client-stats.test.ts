import test from 'ava';
import { formatReport } from '../../src/report/format.ts';
import { ClientStats, MAX_CLIENTS, MAX_FIELDS_PER_CLIENT } from '../../src/report/client-stats.ts';

const client = (userAgent, rule?, release?) => ({ userAgent, name: userAgent.split('/')[0], rule, release });
const kept = (paths) => paths.map((path) => ({ fate: 'kept', path }));
const flannel = client('flanneld/v1.4.0', 'unstamped', 4);

test('a path counts once for each write, and users of one User-Agent stay apart', (t) => {
  const stats = new ClientStats(false);
  stats.write(flannel, 'nodes', 'patch', kept(['spec.taints', 'a[].b', 'a[].b']));
  stats.write(flannel, 'nodes', 'put', kept(['spec.taints']));
  stats.request({ ...flannel, rule: 'by user' }, 'pass', true);
  t.like(stats.report().clients, [
    {
      rule: 'unstamped',
      release: '1.4',
      writes: { patch: 1, put: 1 },
      fields: [
        { path: 'spec.taints', count: 2 },
        { path: 'a[].b', count: 1 },
      ],
    },
    { rule: 'by user', requests: 1 },
  ]);
});

test('a flood of clients and paths is bounded, and washes out no finding', (t) => {
  const stats = new ClientStats(false);
  stats.write(
    flannel,
    'nodes',
    'patch',
    kept(Array.from({ length: MAX_FIELDS_PER_CLIENT + 5 }, (_, index) => `f${index}`)),
  );
  for (let index = 0; index < 2 * MAX_CLIENTS; index++)
    stats.request(client(`${index}`.padEnd(9999, 'x')), 'pass', false);
  const { clients, forgottenClients } = stats.report();
  t.deepEqual([clients.length, forgottenClients], [MAX_CLIENTS, MAX_CLIENTS + 1]);
  t.like(clients[0], { name: 'flanneld', unlistedFields: 5 });
  t.is(clients[1].userAgent.length, 256);
  t.deepEqual([...stats.totals.keys()], ['unstamped', 'unidentified']);
  t.is(stats.totals.get('unidentified').requests.pass, 2 * MAX_CLIENTS);
});

test("the report shows callers' control characters as text", (t) => {
  const stats = new ClientStats(true);
  stats.write(client('a\u001b[2J\u009b/\u202e'), 'no\rdes', 'observed', [{ fate: 'atRisk', path: 'spec.\n\u0007x' }]);
  const lines = formatReport(stats.report());
  t.notRegex(lines.join(''), /[^ -~]/);
  t.regex(lines.join('\n'), /no\\u000ddes +spec\.\\u000a\\u0007x +1 /);
});
