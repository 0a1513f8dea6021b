/** Deployments as a current controller leaves them, for tests in which only an old one runs. */
import type { Client } from './cluster.ts';

/** A pod template with three fields that 1.15 does not know. */
export function newerTemplate(image: string) {
  return {
    metadata: { labels: { app: 'web' } },
    spec: {
      topologySpreadConstraints: [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'ScheduleAnyway' }],
      securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
      containers: [{ name: 'app', image, startupProbe: { tcpSocket: { port: 80 } } }],
    },
  };
}

/** Creates the Deployment `web`, and the ReplicaSet `web-N` of its Nth revision for each image. */
export async function createRolledOutDeployment(admin: Client, namespace: string, images: string[]) {
  const apps = `/apis/apps/v1/namespaces/${namespace}`;
  const revision = (number: number) => ({ 'deployment.kubernetes.io/revision': String(number) });
  const deployment = await admin.create(`${apps}/deployments`, {
    metadata: { name: 'web', annotations: revision(images.length) },
    spec: { replicas: 1, selector: { matchLabels: { app: 'web' } }, template: newerTemplate(images.at(-1)!) },
  });

  const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid: deployment.metadata.uid };
  const replicaSets = [];
  for (const [index, image] of images.entries()) {
    const labels = { app: 'web', 'pod-template-hash': String(index + 1) };
    const ownerReferences = [{ ...owner, controller: true }];
    const replicaSet = {
      metadata: { name: `web-${index + 1}`, labels, annotations: revision(index + 1), ownerReferences },
      spec: {
        replicas: index === images.length - 1 ? 1 : 0,
        selector: { matchLabels: labels },
        template: { ...newerTemplate(image), metadata: { labels } },
      },
    };
    replicaSets.push(await admin.create(`${apps}/replicasets`, replicaSet));
  }
  return { apps, deployment, replicaSets };
}

/** A pod template with a native sidecar, and a probe that is invalid without the one field that 1.21 does not know. */
export function sidecarTemplate(app: string, more: object = {}) {
  return {
    metadata: { labels: { app } },
    spec: {
      initContainers: [{ name: 'mesh', image: 'mesh:1', restartPolicy: 'Always' }],
      containers: [{ name: 'app', image: 'app:1', readinessProbe: { grpc: { port: 9000 } } }],
      ...more,
    },
  };
}
