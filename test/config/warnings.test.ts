import { readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import test from 'ava';
import { missingSettings, startUpWarnings } from '../../src/cli/warnings.ts';
import { readConfiguration } from '../../src/config/configuration.ts';
import { formatProblem } from '../../src/config/input-error.ts';
import { save } from '../support/saved-files.ts';

const EXAMPLE = readFileSync('config/example.yaml', 'utf8').replace('enabled: false', 'enabled: true');
const RULES = "clients:\n  - userAgent: '^a/'\n    version: '1.15'\n  - user: bob\n    version: '1.20'\n";

const warningsOf = ({ warnings, files }) =>
  warnings.map((warning) => formatProblem(warning).replaceAll(`${dirname(files[0])}/`, ''));

async function reload(before: string, after: string) {
  const file = save({ 'config.yaml': before });
  const previous = await readConfiguration(file);
  writeFileSync(file, after);
  return warningsOf(await readConfiguration(file, previous));
}

const OLD_CRD = `apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
spec: {group: example.com, version: v1, names: {plural: routes, kind: Route}}`;

const WARNINGS: [content: string, warning: RegExp][] = [
  ['', /^config.yaml: is empty/],
  [`${RULES}  - {userAgent: '^a/v1', version: 1.16}`, /:6: clients\[2\] is never used, because clients\[0\] /],
  [`${RULES}---\nclients: [{userAgent: b, user: bob, version: 1.16}]`, /:7: clients\[2\] .* because clients\[1\] /],
  [RULES.replace('1.20', '1.99'), /:5: clients\[1\].version: 1.99 is newer than /],
  [RULES.replace("'1.20'", '1.2'), /:5: .*if you mean 1.20, quote it/],
  [`${RULES}  - userAgent: c`, /:6: clients\[2\] has no effect/],
  [RULES.replace("'1.20'", ''), /:5: clients\[1\].version: is empty/],
  ["clients: [{userAgent: '', version: 1.15}]", /userAgent: is empty, so it matches every caller/],
  ['clients: [{userAgent: a, user: , version: 1.15}]', /user: is empty, so it matches every user/],
  [RULES.replace("'^a/'", '‘^a/’'), /:2: clients\[0\].userAgent: .*typographic quote/],
  [RULES.replace('bob', '|\n      bob'), /clients\[1\].user: has a line break/],
  [RULES.replace('bob', "'bob '"), /user: starts or ends with a space/],
  ["registrationTaints: [{nodeName: , taints: ['a:NoSchedule']}]", /nodeName: is empty, so it matches every node/],
  [`${RULES}    crds: [crd.yaml]`, /:6: crd.yaml has no schema for example.com\/v1\/routes/],
  [RULES.replace('^a/', '^(?!b)(a+)+$'), /:2: clients\[0\].userAgent: .*backtracking/],
  ["registrationTaints: [{nodeName: '(a+)\\1', taints: ['a:NoSchedule']}]", /registrationTaints\[0\].nodeName: /],
];

for (const [content, warning] of WARNINGS) {
  test(`warns ${warning}`, async (t) => {
    const warnings = warningsOf(await readConfiguration(save({ 'config.yaml': content, 'crd.yaml': OLD_CRD })));
    t.is(warnings.length, 1);
    t.regex(warnings[0], warning);
  });
}

test('a sound file gets no warning', async (t) => {
  const narrowFirst =
    'clients: [{userAgent: ^a/, user: u, version: 1.15}, {userAgent: ^a/}, {userAgent: ., version: 1.9}]';
  for (const content of [EXAMPLE, RULES, narrowFirst, 'clients: []']) t.deepEqual(await reload(content, content), []);
});

const HALF_WRITTEN: [before: string, after: string, problem: RegExp][] = [
  [RULES, '', /there is no section.*write "clients: \[\]"/],
  [RULES, '# Generated\n$schema: a\n', /there is no section/],
  [RULES, 'clients:\n', /:1: clients has no value/],
  [RULES, 'clients:\nannotations: []\n', /:1: clients has no value/],
  [RULES, RULES.replace(" '1.20'", ''), /:5: the last key, version, has no value/],
  [`annotations: [{keys: [a, b]}]\n${RULES}`, 'annotations:', /to have no clients/],
  [EXAMPLE, EXAMPLE.replace(/(?<=enabled:)[^]*/, ''), /write "daemonSetNodeSelector: {}"/],
];

for (const [before, after, message] of HALF_WRITTEN) {
  test(`a reload of ${JSON.stringify(after.slice(-30))} is refused`, async (t) => {
    await t.throwsAsync(reload(before, after), { message });
  });
}

test('a reload names what it takes away, and an edit or an unused empty section is no obstacle', async (t) => {
  t.deepEqual(await reload(RULES, 'clients: []'), [
    "config.yaml: the client rule for userAgent '^a/' is no longer in force",
    'config.yaml: the client rule for user bob is no longer in force',
  ]);
  t.deepEqual(await reload(`${RULES}annotations:`, `${RULES.replace('1.15', '1.16')}annotations:`), []);
  t.deepEqual(await reload(EXAMPLE, EXAMPLE.replace('{ batch: pool=spot }', '\n    batch:')), []);
  t.deepEqual(await reload('clients:', RULES), []);
});

test('wherever the list of clients is cut at the end of a line or a key, the reload says so', async (t) => {
  for (const { index } of RULES.trimEnd().matchAll(/(?<=[:\n])/g)) {
    const said = await reload(RULES, RULES.slice(0, index)).catch((error) => [error.message]);
    t.not(said.length, 0, RULES.slice(0, index));
  }
});

test("a misspelt variable is named, without its value; a Service's variables are not", (t) => {
  const names = `KUBE_SKEW_PROXY_ASSUME_CLIENT_VERISON KUBE_SKEW_PRXY_CONFIG kube_skew_proxy_observe
    KUBE_SKEW_PROXY_COLOUR_SCHEME KUBE_SKEW_PROXY_CONFIG KUBECONFIG PATH KUBE_SKEW_PROXY_PORT KUBE_SKEW_PROXY_SERVICE_HOST
    KUBE_SKEW_PROXY_ADMIN_SERVICE_PORT_HTTP KUBE_SKEW_PROXY_PORT_443_TCP_ADDR`.split(/\s+/);
  t.deepEqual(startUpWarnings(15, Object.fromEntries(names.map((name) => [name, 's3cret']))), [
    'the variable KUBE_SKEW_PROXY_ASSUME_CLIENT_VERISON is ignored; did you mean KUBE_SKEW_PROXY_ASSUME_CLIENT_VERSION?',
    'the variable KUBE_SKEW_PRXY_CONFIG is ignored; did you mean KUBE_SKEW_PROXY_CONFIG?',
    'the variable kube_skew_proxy_observe is ignored; did you mean KUBE_SKEW_PROXY_OBSERVE?',
    'the variable KUBE_SKEW_PROXY_COLOUR_SCHEME is ignored: there is no such flag',
  ]);
});

test('a sidecar that got no settings says so', (t) => {
  const sidecar = { writeServiceAccount: '/agent', observe: false } as any;
  t.regex(missingSettings(sidecar)[0], /ConfigMap is not in this pod's namespace/);
  t.deepEqual(missingSettings({ ...sidecar, assumedRelease: 20 }), []);
  t.deepEqual(missingSettings({ ...sidecar, writeServiceAccount: undefined }), []);
});
