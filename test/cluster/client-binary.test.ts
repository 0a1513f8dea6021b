import { dirname } from 'node:path';
import { findBinary } from '../../scripts/cluster/binaries.ts';
import { sharedCluster, testNeeding, uniqueName } from '../support/cluster.ts';
import { goProgram } from '../support/go-binary.ts';
import { runProgram, startProxy } from '../support/proxy.ts';
import { save } from '../support/saved-files.ts';

const test = await testNeeding('kube-scheduler 1.15');

test('a caller that gives no release is taken for the program of --client-binary', async (t) => {
  const cluster = await sharedCluster();
  const proxy = await startProxy(cluster, { args: [`--client-binary=${await findBinary('kube-scheduler 1.15')}`] });
  const manager = { ...cluster.adminUser, userAgent: 'manager/v0.0.0 (linux/amd64) kubernetes/$Format' };
  const name = uniqueName();
  const path = `/api/v1/namespaces/default/configmaps/${name}`;
  await cluster.admin.create(dirname(path), { metadata: { name }, data: { a: 'b' }, immutable: false });
  const sent = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { a: 'c' } };

  t.like((await proxy.client(manager).put(path, sent)).json, { data: { a: 'c' }, immutable: false });
  t.like((await cluster.client(manager).put(path, sent)).json, { data: { a: 'c' }, immutable: undefined });
});

test('the proxy does not start with a --client-binary that gives no one release', async (t) => {
  const start = (...flags: string[]) => runProgram(['--kubeconfig=unused', ...flags]);
  const folder = dirname(save({ a: goProgram(15), b: goProgram(21) }));
  const causes = {
    absent: 'no such file',
    [save({ agent: '#!/bin/sh' })]: 'is a script, not a Go program',
    [folder]: 'holds programs of different releases, so name one: /a is 1.15, and /b is 1.21',
  };
  for (const [file, cause] of Object.entries(causes)) {
    t.like(await start(`--client-binary=${file}`), { code: 1, stderr: `--client-binary ${file}: ${cause}\n` });
  }
  t.regex((await start('--client-binary=a', '--assume-client-version=1.15')).stderr, /set only one/);
});
