/** Audit logs as people save them, and what is concluded from them with no cluster. */
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { startProcess } from '../../scripts/cluster/process.ts';
import { programArguments } from '../../scripts/cluster/proxy-process.ts';
import { loadSettings } from '../../src/config/load.ts';
import { reportOf } from '../../src/scan/report.ts';
import { formatRules } from '../../src/scan/rules.ts';
import { scan } from '../../src/scan/scan.ts';
import { userAgentOf } from '../support/agents.ts';
import { runProgram } from '../support/proxy.ts';
import { save, WAYS_TO_SAVE } from '../support/saved-files.ts';

const MANAGER = 'manager/v0.0.0 (linux/amd64) kubernetes/$Format';
const COLLECTOR = 'system:serviceaccount:kube-system:generic-garbage-collector';
const SECOND_SCHEDULER = 'system:serviceaccount:kube-system:my-scheduler';
const component = (name: string, release: string) => `${name}/v${release}.2 (linux/amd64) kubernetes/092fbfb`;

function event(username: string, userAgent: string, verb: string, path: string, more: object = {}) {
  const [apiGroup, apiVersion, resource, subresource] = path.split('/');
  const objectRef = { resource, namespace: 'shop', apiGroup, apiVersion, subresource };
  const user = { username, groups: ['system:authenticated'] };
  return { kind: 'Event', stage: 'ResponseComplete', verb, user, sourceIPs: ['::1'], userAgent, objectRef, ...more };
}

const EVENTS = [
  event('zoë', MANAGER, 'create', 'batch/v1beta1/cronjobs', { stage: 'RequestReceived' }),
  event('zoë', MANAGER, 'create', 'batch/v1beta1/cronjobs', { requestObject: { items: [{ a: 'hunter2 "}]\\' }] } }),
  event('flannel', userAgentOf('1.15'), 'update', '/v1/pods'),
];
const lines = (events: object[]) => events.map((each) => `${JSON.stringify(each)}\n`).join('');
const LOG = lines(EVENTS);

async function scanOf(content: string | Buffer, target: number | undefined = 25) {
  const { clients } = await loadSettings(undefined, undefined);
  return scan({ cluster: undefined, auditLogs: [save({ 'audit.log': content })], target, clients, onProgress() {} });
}

async function verdictsOf(events: object[]) {
  const { clients } = reportOf(await scanOf(lines(events)), true);
  return Object.fromEntries(clients.map(({ name, verdict }) => [name, verdict]));
}

const FORMS: Record<string, string | Buffer> = {
  ...Object.fromEntries(
    Object.entries(WAYS_TO_SAVE)
      .filter(([name]) => !/comment|documents|another file/.test(name))
      .map(([name, way]) => [name, way(LOG)]),
  ),
  'blank lines': `\n${LOG.replaceAll('\n', '\n \n')}`,
  'parts joined by cat': EVENTS.map((each) => `\uFEFF${lines([each])}`).join(''),
  gzip: gzipSync(LOG),
  'an array': JSON.stringify(EVENTS),
  'an indented array': JSON.stringify(EVENTS, undefined, 2),
  'the output of jq': EVENTS.map((each) => JSON.stringify(each, undefined, 2)).join('\n'),
  'two EventLists': [EVENTS.slice(0, 2), EVENTS.slice(2)].map((items) => lines([{ a: {}, items, b: {} }])).join(''),
  'a body longer than any buffer': lines(EVENTS.map((each) => ({ ...each, body: { a: ['\\"é'.repeat(2e5)] } }))),
};

for (const [form, content] of Object.entries(FORMS)) {
  test(`a log saved with ${form} gives the same result`, async (t) => {
    t.deepEqual(reportOf(await scanOf(content), true), reportOf(await scanOf(LOG), true));
  });
}

test('the last line may be cut anywhere, and any other that is cut is named', async (t) => {
  const line = JSON.stringify(EVENTS[1]);
  for (let length = 1; length < line.length; length += 3) {
    const cut = line.slice(0, length);
    t.is((await scanOf(LOG + cut + (length % 2 ? '\n' : ''))).events, 2, cut);
    await t.throwsAsync(scanOf(`${LOG}${cut}\n${LOG}`), { message: /audit\.log:4: / }, cut);
  }
});

test('what is no audit log is refused with its line and cause, and is not quoted', async (t) => {
  const cases = [
    [`${LOG}AUDIT: id="hunter2"`, /audit\.log:4: is not JSON/],
    [`\n{"verb": hunter2}`, /audit\.log:2: is not valid JSON$/],
    ['{"message":"{}"}', /audit\.log:1: is not an audit event/],
    ['', /audit\.log: holds no audit event/],
    [gzipSync(LOG).subarray(0, 60), /audit\.log: the gzip data is damaged/],
  ] as const;
  for (const [content, message] of cases) await t.throwsAsync(scanOf(content), { message });
});

test('each caller is judged by what it did', async (t) => {
  const old = userAgentOf('1.15');
  t.deepEqual(
    await verdictsOf([
      event('gone', MANAGER, 'watch', 'policy/v1beta1/poddisruptionbudgets', { stage: 'ResponseStarted' }),
      event('alpha', MANAGER, 'list', 'a.k8s.io/v1alpha1/bs', { annotations: { 'k8s.io/removed-release': '1.24' } }),
      event('gone-later', MANAGER, 'list', 'autoscaling/v2beta2/horizontalpodautoscalers'),
      event('updates', old, 'update', 'apps/v1/deployments'),
      event('admin', old, 'update', 'apps/v1/deployments', { impersonatedUser: { username: 'impersonated' } }),
      event('scales', old, 'update', 'apps/v1/deployments/scale'),
      event('creates', old, 'create', 'apps/v1/deployments'),
      event('denied', old, 'update', 'apps/v1/deployments', { responseStatus: { code: 403 } }),
      event('denied', old, 'update', '/v1/pods', { responseStatus: { code: '403' } }),
      event('tries', old, 'update', 'apps/v1/deployments', { requestURI: '/a?dryRun=All' }),
      event('patches', old, 'patch', 'apps/v1/deployments'),
      event('unnamed', MANAGER, 'update', 'apps/v1/deployments'),
      event('current', userAgentOf('1.25'), 'update', 'apps/v1/deployments'),
      event('system:node:a', component('kubelet', '1.15'), 'update', '/v1/pods/status'),
      event('system:node:b', component('kubelet', '1.15'), 'update', '/v1/pods/status'),
      event('system:apiserver', component('kube-apiserver', '1.21'), 'list', 'batch/v1beta1/cronjobs'),
      event(COLLECTOR, component('kube-controller-manager', '1.21'), 'watch', 'batch/v1beta1/cronjobs'),
      event(SECOND_SCHEDULER, component('kube-scheduler', '1.21'), 'update', '/v1/pods'),
      event('denied-first', MANAGER, 'list', 'a.k8s.io/v1alpha1/bs', { responseStatus: { code: 403 } }),
      event('denied-first', MANAGER, 'list', 'a.k8s.io/v1alpha1/bs', {
        annotations: { 'k8s.io/removed-release': '1.24' },
      }),
    ]),
    {
      gone: 'breaks',
      alpha: 'breaks',
      'gone-later': 'safe',
      updates: 'may-lose-fields',
      impersonated: 'may-lose-fields',
      scales: 'safe',
      creates: 'safe',
      denied: 'safe',
      tries: 'safe',
      patches: 'unknown',
      unnamed: 'unknown',
      current: 'safe',
      'system:node:*': 'may-lose-fields',
      'system:apiserver': 'safe',
      [COLLECTOR]: 'safe',
      [SECOND_SCHEDULER]: 'may-lose-fields',
      'denied-first': 'breaks',
    },
  );
});

test("the rules are a valid configuration, whatever a caller's text", async (t) => {
  const [user, userAgent] = ["o'brien\n- { user: a }", "a.b'\u001b[2J\n/1"];
  const log = lines([
    event(user, userAgent, 'list', 'batch/v1beta1/cronjobs'),
    event(user, userAgentOf('1.25'), 'list', '/v1/pods'),
    event('unnamed', MANAGER, 'update', '/v1/pods'),
    event('', MANAGER, 'list', 'batch/v1beta1/cronjobs'),
  ]);
  const { clients } = await loadSettings(save({ 'a.yaml': formatRules(await scanOf(log)).join('\n') }), undefined);
  t.true(clients.identify(userAgent, user).retiredApis);
  t.false(clients.identify(userAgentOf('1.25'), user).retiredApis);
  t.is(clients.identify(MANAGER, 'unnamed').rule, undefined);
});

test('the command reads standard input, needs no cluster, and exits by what it found', async (t) => {
  const run = (input: string, ...args: string[]) =>
    runProgram(['scan', '--audit-log', '-', ...args], { input: gzipSync(input), env: { KUBECONFIG: '/no/such/file' } });
  const [risky, unknown] = await Promise.all([
    run(LOG, '--target', '1.25'),
    run(lines([event('a', MANAGER, 'update', '/v1/pods')]), '--fail-on-unknown'),
  ]);
  t.is(risky.code, 3);
  t.regex(risky.stdout, /^VERDICT.*\nbreaks +zoë \(manager\/v0\.0\.0\) +- +batch\/v1beta1 cronjobs +send it/);
  t.regex(risky.stdout, /gone in 1\.25; requests: 1\./);
  t.false(risky.stdout.includes('hunter2'));
  t.is(unknown.code, 4);
  t.regex(unknown.stderr, /do not show the server's release/);
});

test('a reader that leaves early does not change the exit code', async (t) => {
  const many = Array.from({ length: 2000 }, (_, i) => event(`user-${i}`, MANAGER, 'list', 'batch/v1beta1/cronjobs'));
  const scanning = [process.execPath, ...programArguments(), 'scan', '--audit-log', save({ 'a.log': lines(many) })];
  const pipeline = startProcess('sh', ['-c', '("$@" 2>/dev/null; echo $? >&2) | head -1', 'sh', ...scanning]);
  await pipeline.exited;
  t.is(pipeline.stderr(), '3\n');
});
