import test from 'ava';
import { formatReport } from '../../src/cli/commands/report.ts';
import { Ledger, MAX_CLIENTS, MAX_FIELDS_PER_CLIENT } from '../../src/server/admin/ledger.ts';

const client = (userAgent, rule?, release?) => ({ userAgent, name: userAgent.split('/')[0], rule, release });
const flannel = client('flanneld/v1.4.0', 'unstamped', 4);

test('a path counts once for each write, and users of one User-Agent stay apart', (t) => {
  const ledger = new Ledger(false);
  ledger.write(flannel, 'nodes', 'patch', ['spec.taints', 'a[].b', 'a[].b']);
  ledger.write(flannel, 'nodes', 'put', ['spec.taints']);
  ledger.request({ ...flannel, rule: 'by user' }, 'pass', true);
  t.like(ledger.report().clients, [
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
  const ledger = new Ledger(false);
  ledger.write(
    flannel,
    'nodes',
    'patch',
    Array.from({ length: MAX_FIELDS_PER_CLIENT + 5 }, (_, index) => `f${index}`),
  );
  for (let index = 0; index < 2 * MAX_CLIENTS; index++)
    ledger.request(client(`${index}`.padEnd(9999, 'x')), 'pass', false);
  const { clients, forgottenClients } = ledger.report();
  t.deepEqual([clients.length, forgottenClients], [MAX_CLIENTS, MAX_CLIENTS + 1]);
  t.like(clients[0], { name: 'flanneld', unlistedFields: 5 });
  t.is(clients[1].userAgent.length, 256);
  t.deepEqual([...ledger.totals.keys()], ['unstamped', 'unidentified']);
  t.is(ledger.totals.get('unidentified').requests.pass, 2 * MAX_CLIENTS);
});

test("the report shows callers' control characters as text", (t) => {
  const ledger = new Ledger(true);
  ledger.write(client('a\u001b[2J\u009b/\u202e'), 'no\rdes', 'observed', ['spec.\n\u0007x']);
  const lines = formatReport(ledger.report());
  t.notRegex(lines.join(''), /[^ -~]/);
  t.regex(lines.at(-1), /no\\u000ddes +spec\.\\u000a\\u0007x +1$/);
});
