/** Creates as an old controller makes them. controller-manager.test.ts runs the real ones. */
import { encodeProtobuf } from '../../src/codec/protobuf/object.ts';
import { builtInKnowledge } from '../../src/merge/knowledge.ts';
import { project } from '../../src/merge/project.ts';
import { userAgentOf } from '../support/agents.ts';
import { sidecarTemplate } from '../support/cluster-workloads.ts';
import { PROTOBUF, sharedCluster, test } from '../support/cluster.ts';
import { startProxy } from '../support/proxy.ts';
import { eventually, lazily } from '../support/wait.ts';

const userAgent = userAgentOf('1.21');
const POD = { apiVersion: 'v1', kind: 'Pod' };
const containers = [{ name: 'app', image: 'app:1' }];
/** Valid without its sidecar too, so the server would not notice the loss. */
const TEMPLATE = sidecarTemplate('a', { containers });

const sharedProxy = lazily(async () => startProxy(await sharedCluster()));
const decodedByOld = (object): any => project(object, builtInKnowledge(object, object, 21, 34));
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [{ apiVersion, kind, name, uid, controller: true }];
const isSidecar = ({ json }) => json.spec.initContainers[0].restartPolicy === 'Always';
const warningOf = ({ headers }) => String(headers.warning ?? '');

/** An owner in a new namespace, and the means to make its pods. */
async function withOwner(resource: string, spec: object = {}) {
  const [cluster, proxy] = [await sharedCluster(), await sharedProxy()];
  const namespace = await cluster.namespace();
  const root = `/apis/${resource.endsWith('jobs') ? 'batch' : 'apps'}/v1/namespaces/${namespace}`;
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const selector = resource.endsWith('jobs') ? {} : { selector: { matchLabels: { app: 'a' } }, template: TEMPLATE };
  const owner = await cluster.admin.create(`${root}/${resource}`, {
    metadata: { name: 'a' },
    spec: { ...selector, ...spec },
  });
  const old = proxy.admin.with({ userAgent });

  const podOf = (template, { name = undefined as string | undefined, labels = {}, spec: added = {} } = {}) =>
    decodedByOld({
      ...POD,
      metadata: {
        name,
        generateName: 'a-',
        labels: { ...template.metadata.labels, ...labels },
        ownerReferences: ownedBy(owner),
      },
      spec: { ...template.spec, ...added },
    });
  const record = (revision: number, template) =>
    cluster.admin.create(`${root}/controllerrevisions`, {
      metadata: { name: `a-r${revision}`, labels: { app: 'a' }, ownerReferences: ownedBy(owner) },
      revision,
      data: { spec: { template: { ...template, $patch: 'replace' } } },
    });
  const change = async (added: object) =>
    (await cluster.admin.change(`${root}/${resource}/a`, { spec: { template: { spec: added } } })).spec.template;
  return { cluster, proxy, old, root, pods, owner, template: owner.spec.template, podOf, record, change };
}

const knownPartOf = (template) => ({ ...template, spec: decodedByOld({ ...POD, spec: template.spec }).spec });

test("a pod is what a current controller would make of its ReplicaSet's template", async (t) => {
  // Each list has two items that look the same to the client.
  const spread = {
    maxSkew: 1,
    topologyKey: 'zone',
    whenUnsatisfiable: 'DoNotSchedule',
    labelSelector: {},
    minDomains: 2,
  };
  const term = (key: string) => ({ topologyKey: 'zone', labelSelector: {}, mismatchLabelKeys: [key] });
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term('x'), term('y')] } };
  const template = sidecarTemplate('a', {
    containers,
    affinity,
    topologySpreadConstraints: [spread],
    hostUsers: false,
  });
  const { cluster, old, pods, podOf, owner } = await withOwner('replicasets', { template });
  const pod = podOf(owner.spec.template);
  const current = await cluster.admin.create(pods, { ...pod, spec: owner.spec.template.spec });

  t.false(isSidecar(await cluster.admin.post(pods, pod, { userAgent })));
  for (const reply of [
    await old.post(pods, pod),
    await old.post(pods, encodeProtobuf(pod, 21), { contentType: PROTOBUF }),
  ]) {
    t.deepEqual(reply.json.spec, current.spec);
    t.is(warningOf(reply), '');
  }
});

test('a pod that is not of the template, or not of that owner, is forwarded with a warning', async (t) => {
  const { old, pods, podOf, template } = await withOwner('replicasets');
  const pod = podOf(template);
  const referring = (edit: object) => ({
    ...pod,
    metadata: { ...pod.metadata, ownerReferences: [{ ...pod.metadata.ownerReferences[0], ...edit }] },
  });
  const cases: [object, RegExp][] = [
    [podOf(template, { spec: { containers: [{ name: 'app', image: 'app:0' }] } }), /differs from the template/],
    [podOf(template, { labels: { app: 'b' } }), /differs from the template/],
    [referring({ uid: 'another' }), /no ReplicaSet .* has the UID/],
    [referring({ name: 'gone' }), /no ReplicaSet .* has the UID/],
    [referring({ apiVersion: 'apps.example.com/v1' }), /^$/],
    [referring({ name: '..' }), /^$/],
  ];
  for (const [sent, warning] of cases) {
    const reply = await old.post(pods, sent);
    t.false(isSidecar(reply));
    t.regex(warningOf(reply), warning);
  }
});

test('the owner is read as the caller, and not for a document of the user', async (t) => {
  const { cluster, proxy, old, pods, podOf, template } = await withOwner('replicasets');
  const creating = { verbs: ['create'], resources: ['pods'] };
  const post = async (...rules) =>
    proxy.client({ ...(await cluster.user(rules)), userAgent }).post(pods, podOf(template));

  const blind = await post(creating);
  t.false(isSidecar(blind));
  t.regex(warningOf(blind), /lacks the verb .*get.* on .*replicasets/);
  t.true(isSidecar(await post(creating, { verbs: ['list'], apiGroups: ['apps'], resources: ['replicasets'] })));
  t.false(isSidecar(await old.post(pods, podOf(template), { userAgent: userAgentOf('1.21', 'kubectl') })));
});

test("a Job gets its CronJob's own fields, and its pods keep their index", async (t) => {
  const jobSpec = { template: sidecarTemplate('a', { restartPolicy: 'Never' }), podReplacementPolicy: 'Failed' };
  const indexed = { ...jobSpec, completionMode: 'Indexed', completions: 2 };
  const { old, root, pods, owner } = await withOwner('cronjobs', {
    schedule: '@daily',
    jobTemplate: { spec: indexed },
  });
  const metadata = { name: 'run', ownerReferences: ownedBy(owner) };
  const job = await old.create(
    `${root}/jobs`,
    decodedByOld({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: owner.spec.jobTemplate.spec }),
  );
  t.like(job.spec, jobSpec);

  const {
    metadata: { labels },
    spec,
  } = job.spec.template;
  const env = [{ name: 'JOB_COMPLETION_INDEX', value: '1' }];
  const withIndex = (list) => list.map((container) => ({ ...container, env }));
  const made = {
    ...spec,
    hostname: 'run-1',
    containers: withIndex(spec.containers),
    initContainers: withIndex(spec.initContainers),
  };
  const pod = { ...POD, metadata: { name: 'run-1', labels, ownerReferences: ownedBy(job) }, spec: made };
  t.like((await old.create(pods, decodedByOld(pod))).spec, made);
});

test("a DaemonSet's pod keeps its node and tolerations, and one of another generation is a guess", async (t) => {
  const { old, pods, podOf, template, change, record } = await withOwner('daemonsets');
  const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['n'] }] }];
  const spec = {
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    tolerations: [{ key: 'node.kubernetes.io/not-ready', operator: 'Exists', effect: 'NoExecute' }],
  };
  const pod = podOf(template, { spec, labels: { 'controller-revision-hash': 'r1', 'pod-template-generation': '1' } });
  const sure = await old.post(pods, pod);
  t.like(sure.json.spec, { ...spec, initContainers: template.spec.initContainers });
  t.is(warningOf(sure), '');

  await record(1, knownPartOf(template));
  await change({ hostUsers: false });
  const stale = await old.post(pods, pod);
  t.false(stale.json.spec.hostUsers);
  t.regex(warningOf(stale), /kept .*spec.hostUsers.* by guessing .* present generation/);
});

test("a StatefulSet's pod gets nothing from a later revision", async (t) => {
  const updateStrategy = { type: 'RollingUpdate', rollingUpdate: { partition: 1 } };
  const { proxy, old, pods, podOf, template, change, record } = await withOwner('statefulsets', { updateStrategy });
  const post = (name: string, revision: string) =>
    old.post(
      `${pods}?dryRun=All`,
      podOf(template, { name, labels: { 'controller-revision-hash': revision }, spec: { hostname: name } }),
    );
  // The three revisions look the same to the client. A current controller wrote the first.
  await record(1, template);
  await record(2, knownPartOf(template));
  await record(3, knownPartOf(await change({ hostUsers: false })));

  const cases: [string, string, { sidecar: boolean; hostUsers?: boolean }, RegExp][] = [
    ['a-0', 'a-r1', { sidecar: true }, /^$/],
    ['a-0', 'a-r2', { sidecar: false }, /earlier revision/],
    ['a-1', 'a-r3', { sidecar: true, hostUsers: false }, /^$/],
    ['a-0', 'a-r3', { sidecar: true, hostUsers: false }, /by guessing .* holds this pod back/],
    ['a-1', 'a-r9', { sidecar: true, hostUsers: false }, /by guessing .* could not be read/],
  ];
  for (const [name, revision, { sidecar, hostUsers }, warning] of cases) {
    const reply = await post(name, revision);
    t.deepEqual([isSidecar(reply), reply.json.spec.hostUsers], [sidecar, hostUsers], `${name} of ${revision}`);
    t.regex(warningOf(reply), warning);
  }
  await eventually('the guess is logged', () => proxy.logs().find(({ guess }) => guess?.includes('StatefulSet')));
});

test('an observer names what the pod loses, and changes nothing', async (t) => {
  const { cluster, pods, podOf, template } = await withOwner('replicasets');
  const observer = await startProxy(cluster, { args: ['--observe'] });
  t.false(isSidecar(await observer.admin.post(pods, podOf(template), { userAgent })));
  const line = await eventually('the loss is logged', () => observer.logs().find(({ atRisk }) => atRisk));
  t.deepEqual(line.atRisk, ['spec.initContainers[0].restartPolicy']);
});
