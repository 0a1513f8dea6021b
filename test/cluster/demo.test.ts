import { existsSync, readFileSync } from 'node:fs';
import { startProcess } from '../../scripts/cluster/process.ts';
import { stopAtEnd } from '../support/cluster-teardown.ts';
import { Client, testNeeding } from '../support/cluster.ts';
import { eventually } from '../support/wait.ts';

const test = await testNeeding('kubectl 1.34');

function clientFrom(kubeconfig: string) {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
  return new Client({ url: server, ca: atob(ca) }, users[0].user);
}

test('the demo shows the loss and the cure, and leaves nothing behind even if it is killed', async (t) => {
  const demo = stopAtEnd(startProcess(process.execPath, ['--import=tsx', 'scripts/demo.ts', '--keep']));
  await demo.until('it has told its story', () => demo.stdout().includes('clients seen'));

  const captured = (pattern: RegExp) => [...demo.stdout().matchAll(pattern)].map(([, text]) => text);
  const taint = 'dedicated=database:NoSchedule';
  t.deepEqual(captured(/taints after +(.*)/g), ['none', taint, taint]);
  const [onOwnRole, withPatch] = captured(/audit log +(.*), as/g);
  t.regex(onOwnRole, /update 200$/);
  t.is(withPatch, 'get 200, patch 200');
  const patch = JSON.parse(captured(/patch sent +(\{.*\})/gs)[0]);
  t.deepEqual(Object.keys(patch), ['metadata']);
  t.is(patch.metadata.annotations['flannel.alpha.coreos.com/backend-type'], 'host-gw');

  const kubeconfigs = captured(/--kubeconfig (\S+)/g);
  const clients = kubeconfigs.map(clientFrom);
  t.is(clients.length, 2);
  for (const client of clients) t.is((await client.read('/api/v1/nodes')).items.length, 3);

  await demo.stop('SIGKILL');
  await eventually('its files are gone', () => !kubeconfigs.some((path) => existsSync(path)));
  for (const client of clients) await t.throwsAsync(client.get('/version'), { code: 'ECONNREFUSED' });
});
