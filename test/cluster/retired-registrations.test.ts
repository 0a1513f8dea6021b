/** Old programs register their own definitions and webhooks, on a server that has only v1. */
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { createAuthority, issueCertificate } from '../../scripts/cluster/certificates.ts';
import { userAgentOf } from '../support/agents.ts';
import { PROTOBUF, sharedCluster, succeeded, testNeeding, uniqueName } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';
import { PYTHON_CLIENT, runPython } from '../support/python.ts';
import { DEFINITIONS, isEstablished, WIDGET_NAMES } from '../support/retired-registrations.ts';
import { collectionOf, currentSamples, named, CONVERTED } from '../support/retired-samples.ts';
import { eventually, lazily } from '../support/wait.ts';

const test = await testNeeding(PYTHON_CLIENT);

const running = lazily(async () => {
  const cluster = await sharedCluster();
  return { cluster, proxy: await startProxy(cluster) };
});

/** A v1beta1 webhook that labels what it is sent. */
async function startWebhook(t: any) {
  const authority = await createAuthority('webhook');
  const reviews: any[] = [];
  const patch = btoa(JSON.stringify([{ op: 'add', path: '/metadata/labels', value: { reviewed: 'yes' } }]));
  const pair = await issueCertificate(authority, { name: 'webhook', hosts: ['127.0.0.1'] });
  const answer = async (request, response) => {
    reviews.push(await json(request));
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ response: { allowed: true, patch } }));
  };
  const server = createServer(pair, (request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { reviews, clientConfig: { url, caBundle: btoa(authority.cert) } };
}

const OPERATOR = `
def register(create, read, replace, body):
    try:
        return create(body)
    except ApiException as error:
        if error.status != 409: raise
    body['metadata']['resourceVersion'] = read(body['metadata']['name']).metadata.resource_version
    return replace(body['metadata']['name'], body)

definitions = client.ApiextensionsV1beta1Api()
name = register(definitions.create_custom_resource_definition, definitions.read_custom_resource_definition,
                definitions.replace_custom_resource_definition, given['definition']).metadata.name
for event in watch.Watch().stream(definitions.list_custom_resource_definition, field_selector='metadata.name=' + name):
    if any(c.type == 'Established' and c.status == 'True' for c in event['object'].status.conditions or []): break
report(event['object'])

hooks = client.AdmissionregistrationV1beta1Api()
report(register(hooks.create_mutating_webhook_configuration, hooks.read_mutating_webhook_configuration,
                hooks.replace_mutating_webhook_configuration, given['webhooks']))

for attempt in range(100):
    widget = client.CustomObjectsApi().create_cluster_custom_object(given['group'], 'v1', 'widgets', given['widget'])
    if 'labels' in widget['metadata']: break
    time.sleep(0.1)
report(widget)
`;

test('the Python client registers a definition and a webhook, twice, and uses them', async (t) => {
  const { cluster, proxy } = await running();
  const { reviews, clientConfig } = await startWebhook(t);
  const group = `${uniqueName()}.example.com`;
  const openAPIV3Schema = { properties: { spec: { properties: { size: { type: 'integer' } } } } };
  const spec = { group, version: 'v1', scope: 'Cluster', names: WIDGET_NAMES, validation: { openAPIV3Schema } };
  const rules = [{ apiGroups: [group], apiVersions: ['v1'], resources: ['widgets'], operations: ['CREATE'] }];
  const widget = {
    apiVersion: `${group}/v1`,
    kind: 'Widget',
    metadata: { generateName: 'w' },
    spec: { size: 1, extra: { a: 1 } },
  };
  const given = {
    group,
    widget,
    definition: { metadata: { name: `widgets.${group}` }, spec },
    webhooks: { metadata: { name: group }, webhooks: [{ name: group, clientConfig, rules }] },
  };
  await t.throwsAsync(runPython(cluster, OPERATOR, { given }), { message: /\(404\)/ });

  for (const start of ['first', 'second']) {
    const [definition, configuration, created] = await runPython(proxy, OPERATOR, { given });
    t.like(definition, { metadata: { generation: 1 }, spec: { version: 'v1', preserveUnknownFields: true } }, start);
    t.like(
      configuration,
      { metadata: { generation: 1 }, webhooks: [{ failurePolicy: 'Ignore', sideEffects: 'Unknown' }] },
      start,
    );
    t.deepEqual([created.spec, created.metadata.labels], [widget.spec, { reviewed: 'yes' }], start);
  }
  t.is(reviews[0].apiVersion, 'admission.k8s.io/v1beta1');

  const widgets = `/apis/${group}/v1/widgets`;
  const calls = reviews.length;
  await cluster.admin.create(`${widgets}?dryRun=All`, widget);
  t.is(reviews.length, calls);
  t.is((await cluster.admin.post(widgets, { ...widget, spec: { size: 'big' } })).status, 422);
});

test('an operator whose definition is already installed as v1 gets its 409, and sees it established', async (t) => {
  const { cluster, proxy } = await running();
  const old = proxy.admin.with({ userAgent: userAgentOf('1.14') });
  const spec = { group: `${uniqueName()}.example.com`, scope: 'Cluster', names: WIDGET_NAMES };
  const metadata = { name: `widgets.${spec.group}` };
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  await cluster.admin.create(DEFINITIONS('v1'), { metadata, spec: { ...spec, versions } });
  const reply = await old.post(DEFINITIONS('v1beta1'), { metadata, spec: { ...spec, version: 'v1' } });
  t.like(reply, { status: 409, json: { reason: 'AlreadyExists' } });
  const path = `${DEFINITIONS('v1beta1')}/${metadata.name}`;
  t.true(await eventually('it is established', async () => isEstablished((await old.read(path)).status)));
});

for (const retired of CONVERTED.filter(({ kind }) => /Definition$|WebhookConfiguration$/.test(kind))) {
  test(`a ${retired.kind} that was installed as v1 does not change when it is sent back`, async (t) => {
    const { cluster, proxy } = await running();
    const sample: any = currentSamples(retired, uniqueName())[0];
    const newer = { matchConditions: [{ name: 'never', expression: 'false' }], timeoutSeconds: 3 };
    if (sample.webhooks) sample.webhooks = [{ ...sample.webhooks[0], ...newer }];
    const collection = collectionOf(retired, retired.successor!, '');
    const { name } = (await cluster.admin.create(collection, named(retired, retired.successor!, sample, uniqueName())))
      .metadata;
    const read = () => cluster.admin.read(`${collection}/${name}`);
    if (sample.spec) await eventually('it is established', async () => isEstablished((await read()).status));
    const before = await read();
    const path = `${collectionOf(retired, retired.apiVersion, '')}/${name}`;
    for (const release of ['1.9', '1.14', '1.15', '1.21']) {
      // Protobuf carries only the fields that the release knows.
      const old = proxy.admin.with({ userAgent: userAgentOf(release), accept: PROTOBUF, contentType: PROTOBUF });
      const reply = await old.put(path, (await old.get(path)).bytes);
      t.deepEqual([reply.status, reply.headers.warning], [200, undefined], release);
      t.deepEqual(await read(), before, release);
    }
  });
}

test('the caller is told what was loosened, and which rule can never match', async (t) => {
  const { proxy } = await running();
  const old = proxy.admin.with({ userAgent: userAgentOf('1.15') });
  const warningOf = async (collection: string, object: object) => {
    const reply = await old.post(`${collection}?dryRun=All`, object);
    succeeded(reply);
    return String(reply.headers.warning);
  };
  const validation = { openAPIV3Schema: { properties: { spec: { not: { type: 'string' } } } } };
  const spec = { group: 'loose.example.com', version: 'v1', names: WIDGET_NAMES, validation };
  const definition = { metadata: { name: 'widgets.loose.example.com' }, spec };
  t.regex(await warningOf(DEFINITIONS('v1beta1'), definition), /kube-skew-proxy: .*left out: not at \.spec/);

  const rules = [{ apiGroups: ['extensions'], apiVersions: ['v1beta1'], resources: ['ingresses'], operations: ['*'] }];
  const webhooks = [{ name: 'a.example.com', clientConfig: { url: 'https://127.0.0.1:1/' }, rules }];
  const configurations = '/apis/admissionregistration.k8s.io/v1beta1/validatingwebhookconfigurations';
  const warning = await warningOf(configurations, { metadata: { name: 'a' }, webhooks });
  t.regex(warning, /rules\[0\] names extensions\/v1beta1 ingresses/);
  t.regex(warning, /a dry run skips this webhook/);
});
