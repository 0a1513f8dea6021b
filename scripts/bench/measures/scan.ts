/** The whole `scan` command on an audit log and on a cluster, each at full size and at a tenth of it. */
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import type { Client } from '../../cluster/client.ts';
import { startControlPlane } from '../../cluster/control-plane.ts';
import { scratchDirectory } from '../../cluster/process.ts';
import { runCommand, type Run } from '../command.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';

/** 0.1 takes everything at a tenth of its size, to try the measure. */
const SCALE = Number(process.env['SKEW_BENCH_SCALE'] ?? 1);
const LOG_BYTES = 1e9 * SCALE;
const OBJECTS = 20_000 * SCALE;

const CALLERS = 200;
/** Each namespace has an account, a binding and 14 Deployments, each with a ReplicaSet and 5 pods. */
const OBJECTS_PER_NAMESPACE = 100;
const [DEPLOYMENTS, PODS] = [14, 5];
const RBAC = 'rbac.authorization.k8s.io';

const CONTAINER = {
  name: 'main',
  image: '127.0.0.1:1/app:1',
  env: Array.from({ length: 20 }, (_, i) => ({ name: `SETTING_${i}`, value: `value-${i}` })),
  startupProbe: { tcpSocket: { port: 80 } },
};

export async function scanAuditLog(bench: Bench): Promise<Figure[]> {
  const scratch = scratchDirectory();
  bench.keep({ stop: () => scratch.remove() });
  const file = join(scratch.path, 'audit.log');
  const block = Buffer.from(Array.from({ length: 10 * CALLERS }, (_, i) => `${JSON.stringify(event(i))}\n`).join(''));
  const tenth = Math.ceil(LOG_BYTES / 10 / block.length);
  let blocks = 0;
  const runsWith = (wanted: number): Promise<Run[]> => {
    for (; blocks < wanted; blocks++) appendFileSync(file, block);
    return runs(bench, ['--audit-log', file, '--target', '1.25'], CALLERS);
  };
  const [small, large] = [await runsWith(tenth), await runsWith(10 * tenth)];
  return figuresOf(`an audit log of ${rounded((blocks * block.length) / 1e6)} MB`, small, large);
}

/** A tenth are writes at the Request level, and another tenth use a retired version. */
function event(i: number): object {
  const [caller, turn] = [i % CALLERS, Math.floor(i / CALLERS)];
  const [apiGroup, apiVersion, resource] =
    turn === 1 ? ['batch', 'v1beta1', 'cronjobs'] : ['apps', 'v1', 'deployments'];
  return {
    kind: 'Event',
    apiVersion: 'audit.k8s.io/v1',
    level: turn === 0 ? 'Request' : 'Metadata',
    auditID: crypto.randomUUID(),
    stage: 'ResponseComplete',
    requestURI: `/apis/${apiGroup}/${apiVersion}/namespaces/team-${caller}/${resource}/app-${i}`,
    verb: turn === 0 ? 'update' : 'get',
    user: { username: `system:serviceaccount:team-${caller}:operator`, groups: ['system:serviceaccounts'] },
    sourceIPs: ['127.0.0.1'],
    userAgent: 'manager/v0.0.0 (linux/amd64) kubernetes/$Format',
    objectRef: { resource, namespace: `team-${caller}`, name: `app-${i}`, apiGroup, apiVersion },
    responseStatus: { metadata: {}, code: 200 },
    ...(turn === 0 && { requestObject: { spec: { template: { spec: { containers: [CONTAINER, CONTAINER] } } } } }),
    requestReceivedTimestamp: '2024-01-01T00:00:00.000000Z',
    stageTimestamp: '2024-01-01T00:00:00.001000Z',
    annotations: { 'authorization.k8s.io/decision': 'allow', 'authorization.k8s.io/reason': 'RBAC: allowed' },
  };
}

/** Every workload may update everything in its namespace. `--config` gives their release, so no image is pulled. */
export async function scanCluster(bench: Bench): Promise<Figure[]> {
  const cluster = bench.keep(await startControlPlane({ audit: false }));
  const namespaces = OBJECTS / OBJECTS_PER_NAMESPACE;
  const config = join(cluster.directory, 'scan.json');
  const ruleOf = (_: unknown, i: number): object => ({
    user: `system:serviceaccount:team-${i}:default`,
    version: '1.15',
  });
  writeFileSync(config, JSON.stringify({ clients: Array.from({ length: namespaces }, ruleOf) }));
  let made = 0;
  const runsWith = async (wanted: number): Promise<Run[]> => {
    for (; made < wanted; made++) await fillNamespace(cluster.admin, `team-${made}`);
    const args = ['--kubeconfig', cluster.file('admin.kubeconfig'), '--no-pull', '--config', config];
    return runs(bench, args, made * DEPLOYMENTS);
  };
  const [small, large] = [await runsWith(namespaces / 10), await runsWith(namespaces)];
  return figuresOf(`a cluster of ${rounded(OBJECTS)} objects`, small, large);
}

async function fillNamespace(admin: Client, namespace: string): Promise<void> {
  const create = (group: string, resource: string, object: object): ReturnType<Client['create']> =>
    admin.create(`${group ? `/apis/${group}` : '/api'}/v1/namespaces/${namespace}/${resource}`, object);
  await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  await create('', 'serviceaccounts', { metadata: { name: 'default' } });
  await create(RBAC, 'rolebindings', {
    metadata: { name: 'operator' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', name: 'default' }],
  });
  const addWorkload = async (_: unknown, i: number): Promise<void> => {
    const labels = { app: `app-${i}` };
    const template = { metadata: { labels }, spec: { containers: [{ ...CONTAINER, args: [namespace, labels.app] }] } };
    const spec = { selector: { matchLabels: labels }, template };
    const under = ({ apiVersion, kind, metadata: { name, uid } }: Awaited<ReturnType<typeof create>>): object => ({
      generateName: `${name}-`,
      labels,
      ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
    });
    const deployment = await create('apps', 'deployments', { metadata: { name: labels.app }, spec });
    const set = await create('apps', 'replicasets', { metadata: under(deployment), spec });
    for (let pod = 0; pod < PODS; pod++) await create('', 'pods', { metadata: under(set), spec: template.spec });
  };
  await Promise.all(Array.from({ length: DEPLOYMENTS }, addWorkload));
}

async function runs({ rounds, keep }: Bench, args: string[], atRisk: number): Promise<Run[]> {
  const all: Run[] = [];
  while (all.length < Math.min(rounds, 3)) {
    const run = await runCommand(['scan', ...args], keep);
    const summary = run.stdout.trimEnd().split('\n').at(-1) ?? '';
    if (!summary.endsWith(`: ${atRisk} at risk.`)) throw new Error(`expected ${atRisk} at risk. ${summary}`);
    all.push(run);
  }
  return all;
}

function figuresOf(input: string, small: readonly Run[], large: readonly Run[]): Figure[] {
  const [short = NaN, long = NaN] = [small, large].map((each) => median(each.map(({ seconds }) => seconds)));
  const [low, high = NaN] = [small, large].map((each) => Math.max(...each.map(({ peak }) => peak)));
  return [
    {
      name: `Scan ${input}: peak memory`,
      value: high,
      unit: 'MiB',
      target: 256,
      detail: `${rounded(low!)} MiB for a tenth`,
    },
    {
      name: `Scan ${input}: time, to a tenth of it`,
      value: long / short,
      unit: '×',
      target: 12,
      detail: `${rounded(long)} s and ${rounded(short)} s`,
    },
  ];
}
