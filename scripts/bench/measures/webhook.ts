import { createAuthority, issueCertificate } from '../../cluster/certificates.ts';
import type { Document } from '../../cluster/client.ts';
import { answerOf, injectAgent, modernPod, patchOf, startWebhookServer, typesOf } from '../../cluster/old-webhook.ts';
import { startProxyProcess } from '../../cluster/proxy-process.ts';
import type { Caller } from '../caller.ts';
import { callerOf } from '../contenders.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';

const POD_BYTES = 10_000;
const TURNS = 300;
const WARM_UP_TURNS = 1500;

/** The two ways in which webhooks are known to lose fields. */
const STYLES = ['raw diff', 'whole lists'] as const;

/** As the server would store it, with as many variables as make up the size. */
async function samplePod({ cluster }: Bench): Promise<Document> {
  const pod = modernPod('shop');
  const env: Document[] = (pod.spec.containers[0].env = []);
  for (;;) {
    const stored = await cluster.admin.create('/api/v1/namespaces/default/pods?dryRun=All', pod);
    if (JSON.stringify(stored).length >= POD_BYTES) return stored;
    env.push({ name: `SETTING_${env.length}`, value: `https://service-${env.length}.shop.svc.cluster.local:8443` });
  }
}

/** The time that a repair adds to a review, against the time that the same hop adds to one that is only streamed. */
export async function webhook(bench: Bench): Promise<Figure[]> {
  const object = await samplePod(bench);
  const request = { uid: 'u', resource: { group: '', version: 'v1', resource: 'pods' }, operation: 'CREATE', object };
  const review = { kind: 'AdmissionReview', apiVersion: 'admission.k8s.io/v1', request };
  const body = JSON.stringify(review);

  // The webhook answers at once, so none of the proxy's work hides behind the webhook's.
  let answer = '';
  const authority = await createAuthority('webhooks');
  const keyPair = await issueCertificate(authority, { name: 'webhook', hosts: ['127.0.0.1'] });
  const server = { ...bench.keep(await startWebhookServer(keyPair, () => answer)), ca: authority.cert };
  const config = { webhooks: [{ path: '^/passed', passThrough: true }, { version: '1.13' }] };
  const proxy = bench.keep(await startProxyProcess(server, { webhook: true, config }));
  const [direct, proxied] = [callerOf(bench, server, 'kube-apiserver'), callerOf(bench, proxy, 'kube-apiserver')];

  async function time(caller: Caller, path: string): Promise<number> {
    const start = performance.now();
    const text = await caller.text('POST', `${path}?timeout=10s`, body);
    const taken = performance.now() - start;
    if ((text !== answer) !== (path === '/repaired')) throw new Error(`the answer on ${path} is not the one to time`);
    return taken;
  }

  async function round(turns: number): Promise<Record<'direct' | 'passed' | 'repaired', number>> {
    const times = { direct: [] as number[], passed: [] as number[], repaired: [] as number[] };
    for (let turn = 0; turn < turns; turn++) {
      times.direct.push(await time(direct, '/direct'));
      times.passed.push(await time(proxied, '/passed'));
      times.repaired.push(await time(proxied, '/repaired'));
    }
    const base = median(times.direct);
    return { direct: base, passed: median(times.passed) - base, repaired: median(times.repaired) - base };
  }

  const figures: Figure[] = [];
  for (const style of STYLES) {
    answer = JSON.stringify(answerOf(review, patchOf({ style, decode: typesOf(13), edit: injectAgent }, object)));
    await round(WARM_UP_TURNS);
    const rounds: Awaited<ReturnType<typeof round>>[] = [];
    while (rounds.length < bench.rounds) rounds.push(await round(TURNS));
    const ms = (kind: keyof (typeof rounds)[number]): string =>
      `${rounded(median(rounds.map((each) => each[kind])))} ms`;
    figures.push({
      name: `Webhook, ${style}: added time of a repaired review, to a passed one`,
      value: median(rounds.map((each) => each.repaired / each.passed)),
      unit: '×',
      target: 2,
      detail: `${ms('repaired')} and ${ms('passed')}; direct ${ms('direct')}; a Pod of ${rounded(JSON.stringify(object).length)} bytes`,
    });
  }
  return figures;
}
