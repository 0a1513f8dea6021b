/** A container runtime that runs nothing and says that all is well. It speaks CRI v1alpha1 and v1alpha2. */
import { fieldsAt, grpcServer } from './cri-grpc.ts';
import type { Message } from './cri-grpc.ts';

/** The address of every pod. */
export const POD_IP = '10.244.0.5';

const [CREATED, RUNNING, EXITED] = [0, 1, 2];

interface Item {
  id: string;
  metadata: Buffer[];
  labels: Buffer[];
  annotations: Buffer[];
  createdAt: bigint;
}

interface Container extends Item {
  sandboxId: string;
  image: Buffer[];
  state: number;
}

export function standInRuntime() {
  const sandboxes: Item[] = [];
  const containers: Container[] = [];

  const now = () => BigInt(Date.now()) * 1_000_000n;
  const idIn = (request: Buffer) => String(fieldsAt(request, 1)[0]);
  const byId = <T extends Item>(items: T[], request: Buffer) => items.find(({ id }) => id === idIn(request))!;
  const withLabels = <T extends Item>(items: T[], selector: Buffer[]) =>
    items.filter(({ labels }) => selector.every((wanted) => labels.some((label) => label.equals(wanted))));
  const setState = (state: number) => (request: Buffer) => {
    byId(containers, request).state = state;
    return {};
  };

  // The numbers are those of the CRI's api.proto. Any other method gets an empty reply.
  const methods: Record<string, (request: Buffer) => Message> = {
    Version: () => ({ 1: '0.1.0', 2: 'stand-in', 3: '1.0.0', 4: '1.0.0' }),
    Status: () => ({ 1: { 1: ['RuntimeReady', 'NetworkReady'].map((condition) => ({ 1: condition, 2: 1 })) } }),
    ImageStatus: () => ({ 1: { 1: 'image', 4: 1 } }),
    ImageFsInfo: () => ({ 1: { 1: now(), 2: { 1: '/var/lib' }, 3: { 1: 1 }, 4: { 1: 1 } } }),

    RunPodSandbox(request) {
      const [metadata, labels, annotations] = [1, 6, 7].map((field) => fieldsAt(request, 1, field));
      const id = `sandbox-${sandboxes.length}`;
      sandboxes.push({ id, metadata, labels, annotations, createdAt: now() });
      return { 1: id };
    },
    ListPodSandbox: (request) => ({
      1: withLabels(sandboxes, fieldsAt(request, 1, 3)).map(({ id, metadata, createdAt, labels, annotations }) => {
        return { 1: id, 2: metadata, 4: createdAt, 5: labels, 6: annotations };
      }),
    }),
    PodSandboxStatus(request) {
      const { id, metadata, createdAt, labels, annotations } = byId(sandboxes, request);
      const [network, linux] = [{ 1: POD_IP }, { 1: { 2: {} } }];
      return { 1: { 1: id, 2: metadata, 4: createdAt, 5: network, 6: linux, 7: labels, 8: annotations } };
    },

    CreateContainer(request) {
      const [metadata, image, labels, annotations] = [1, 2, 9, 10].map((field) => fieldsAt(request, 2, field));
      const id = `container-${containers.length}`;
      const sandboxId = idIn(request);
      containers.push({ id, sandboxId, metadata, image, labels, annotations, createdAt: now(), state: CREATED });
      return { 1: id };
    },
    StartContainer: setState(RUNNING),
    StopContainer: setState(EXITED),
    ListContainers: (request) => ({
      1: withLabels(containers, fieldsAt(request, 1, 4)).map((container) => {
        const { id, sandboxId, metadata, image, state, createdAt, labels, annotations } = container;
        return { 1: id, 2: sandboxId, 3: metadata, 4: image, 6: state, 7: createdAt, 8: labels, 9: annotations };
      }),
    }),
    ContainerStatus(request) {
      const { id, metadata, image, state, createdAt, labels, annotations } = byId(containers, request);
      const times = { 4: createdAt, 5: createdAt, 6: createdAt };
      return { 1: { 1: id, 2: metadata, 3: state, ...times, 8: image, 9: 'image', 12: labels, 13: annotations } };
    },
  };

  return {
    server: grpcServer((method, request) => methods[method]?.(request) ?? {}),
    /** Makes every container exit, so that the kubelet restarts it and has something new to report. */
    exitContainers() {
      for (const container of containers) container.state = EXITED;
    },
  };
}
