import type { Bench } from './figure.ts';
import { CURRENT_CLIENT, repeat } from './caller.ts';
import { callerOf } from './contenders.ts';

export const PODS = 1500;

function pod(index: number): object {
  const env = Array.from({ length: 8 }, (_, n) => ({ name: `SETTING_${n}`, value: `value-${index}-${n}` }));
  const container = (name: string, port: number): object => ({
    name,
    image: `example.com/${name}:1`,
    env,
    ports: [{ name, containerPort: port }],
    resources: { requests: { cpu: '100m', memory: '64Mi' }, limits: { memory: '128Mi' } },
    readinessProbe: { httpGet: { path: '/readyz', port } },
  });
  return {
    metadata: { name: `web-${index}`, labels: { app: 'web', tier: 'front' }, annotations: { 'example.com/team': 'a' } },
    spec: { automountServiceAccountToken: false, containers: [container('app', 8080), container('agent', 9090)] },
  };
}

/** Creates a namespace of pods with two containers each, and gives the path of their collection. */
export async function createPods(bench: Bench): Promise<string> {
  const namespace = `/api/v1/namespaces/${await bench.cluster.namespace()}`;
  const admin = callerOf(bench, bench.cluster, CURRENT_CLIENT);
  await admin.json('POST', `${namespace}/serviceaccounts`, { metadata: { name: 'default' } });
  await repeat(PODS, 8, (index) => admin.text('POST', `${namespace}/pods`, JSON.stringify(pod(index))));
  return `${namespace}/pods`;
}
