/** `npm run demo`: flannel's recorded request against a real API server, without the proxy and then through it. */
import { once } from 'node:events';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CURRENT_VERSION, findBinary } from './cluster/binaries.ts';
import type { Client, Document } from './cluster/client.ts';
import type { Cluster, User } from './cluster/cluster.ts';
import { startControlPlane } from './cluster/control-plane.ts';
import { writeKubeconfig } from './cluster/kubeconfig.ts';
import { startProxyProcess } from './cluster/proxy-process.ts';
import type { ProxyProcess } from './cluster/proxy-process.ts';
import { eventually } from './cluster/wait.ts';
import { FLANNEL_ROLE, sendFlannelRequest, taintedNode } from './demo/flannel.ts';

const USAGE = `Usage: npm run demo [-- --keep]

  --keep  Leave the API server and the proxy running until Ctrl-C, with kubeconfigs to try.`;

const NODES = '/api/v1/nodes';

function show(label: string, text: string): void {
  console.log(`   ${label.padEnd(15)}${text}`);
}

function taintsOf(node: Document): string {
  const taints: Document[] = node.spec.taints ?? [];
  return taints.map(({ key, value, effect }) => `${key}=${value}:${effect}`).join(', ') || 'none';
}

async function showWithoutProxy(cluster: Cluster, flannel: Client): Promise<void> {
  console.log('\n1. Straight to the API server');
  const node = await cluster.admin.create(NODES, taintedNode('direct'));
  show('taints before', taintsOf(node));
  const recorded = await sendFlannelRequest(flannel, node, 'as recorded');
  show('PUT', `${recorded.status} ${recorded.json.message ?? ''}`);
  const accepted = await sendFlannelRequest(flannel, node, 'left out');
  show('PUT again', `${accepted.status}, without the externalID that flannel's library made up`);
  show('taints after', taintsOf(await cluster.admin.read(`${NODES}/direct`)));
}

/** Throws unless the write is stored and the taint is kept. */
async function showThroughProxy(cluster: Cluster, flannel: Client, name: string): Promise<void> {
  const node = await cluster.admin.create(NODES, taintedNode(name));
  show('taints before', taintsOf(node));
  const reply = await sendFlannelRequest(flannel, node, 'as recorded');
  show('PUT', `${reply.status} ${reply.json.message ?? ''}`.trim());
  const stored = await cluster.admin.read(`${NODES}/${name}`);
  show('taints after', taintsOf(stored));
  if (reply.status !== 200 || taintsOf(stored) !== taintsOf(node)) throw new Error('the proxy did not do its job');
}

/** Prints what the audit log has of a user's requests for a node, and gives the body of the last one. */
async function showAudit(cluster: Cluster, user: User, name: string): Promise<Document> {
  const events = await eventually('the write is in the audit log', async () => {
    const found = await cluster.audit({ user: user.name, name });
    return found.some(({ requestObject, responseStatus }) => requestObject && responseStatus?.code === 200)
      ? found
      : undefined;
  });
  const requests = events.map(({ verb, responseStatus }) => `${verb} ${responseStatus?.code}`);
  show('audit log', `${requests.join(', ')}, as ${user.name}`);
  return events.at(-1)?.requestObject;
}

async function tellStory(cluster: Cluster, proxy: ProxyProcess): Promise<void> {
  console.log('\nflannel 0.7.0 adds four annotations to its Node and PUTs it back. It has never heard of taints.');
  const flannel = await cluster.user(FLANNEL_ROLE, 'flannel');
  await showWithoutProxy(cluster, cluster.client(flannel));

  console.log("\n2. Through the proxy, on flannel's own role: list, watch, update");
  await showThroughProxy(cluster, proxy.client(flannel), 'proxied');
  await showAudit(cluster, flannel, 'proxied');
  show('', 'That role may not patch, so the proxy sent a PUT with the taint put back.');

  console.log('\n3. Through the proxy, on a role that may also get and patch');
  const patcher = await cluster.user([...FLANNEL_ROLE, { verbs: ['get', 'patch'], resources: ['nodes'] }], 'patcher');
  await showThroughProxy(cluster, proxy.client(patcher), 'patched');
  const patch = await showAudit(cluster, patcher, 'patched');
  show('patch sent', JSON.stringify(patch, undefined, 2).replaceAll('\n', `\n${' '.repeat(18)}`));
}

async function keepRunning(cluster: Cluster, proxy: ProxyProcess): Promise<void> {
  const kubectl = await findBinary(`kubectl ${CURRENT_VERSION}`).catch(() => 'kubectl');
  const proxied = writeKubeconfig(join(proxy.directory, 'proxy.kubeconfig'), proxy, cluster.adminUser);
  const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  console.log('\nStill running. Try these in another terminal, and press Ctrl-C here to clean up.');
  show('direct', `${kubectl} --kubeconfig ${cluster.file('admin.kubeconfig')} get nodes`);
  show('proxied', `${kubectl} --kubeconfig ${proxied} get nodes`);
  show('clients seen', `curl ${new URL('/clients', proxy.adminUrl).href}`);
  await interrupted;
}

async function main(): Promise<void> {
  const { values } = parseArgs({ options: { keep: { type: 'boolean' }, help: { type: 'boolean', short: 'h' } } });
  if (values.help) return console.log(USAGE);

  console.log(
    `Starting etcd, kube-apiserver ${CURRENT_VERSION} and the proxy on loopback. The first run downloads two of them.`,
  );
  // That plugin would add a taint of its own to every new node.
  const cluster = await startControlPlane({ flags: ['--disable-admission-plugins=TaintNodesByCondition'] });
  let proxy: ProxyProcess | undefined;
  try {
    // The proxy gets no credentials: all that it does, it does with the caller's.
    proxy = await startProxyProcess(cluster, { credentials: {} });
    await tellStory(cluster, proxy);
    if (values.keep) await keepRunning(cluster, proxy);
  } finally {
    await proxy?.stop();
    await cluster.stop();
  }
  console.log('\nStopped everything and removed its files.');
}

await main().catch((error: Error) => {
  console.error(`demo: ${error.message}`);
  process.exitCode = 1;
});
