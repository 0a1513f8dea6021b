/** Which programs of a pod call the API server, and the release of each, from its image. */
import { posix } from 'node:path';

import type { Release } from '../../api/release.ts';
import { BYSTANDERS } from '../../inject/agents.ts';
import { type ImageInspector, type Inspection, whyNoClient } from '../../program/inspector.ts';
import type { OnProgress } from '../subject.ts';
import type { Container, PodShape } from './workloads.ts';

const PULLS_AT_ONCE = 3;

export type Agent = { readonly container: Container } & (
  | { readonly release: Release; readonly program: string; readonly doubt?: undefined }
  | { readonly release?: undefined; readonly program?: undefined; readonly doubt: string }
);

export async function readImages(
  shapes: readonly PodShape[],
  inspector: Pick<ImageInspector, 'inspect'>,
  onProgress: OnProgress,
): Promise<Map<string, Inspection>> {
  const references = new Set(shapes.flatMap(candidatesIn).map(({ image }) => image));
  const images = new Map<string, Inspection>();
  const queue = references.values();
  const work = async (): Promise<void> => {
    for (const reference of queue) {
      const show = (): void => onProgress(() => `${reference}: image ${images.size + 1} of ${references.size}`);
      show();
      images.set(reference, await inspector.inspect(reference, { onProgress: show }));
    }
  };
  await Promise.all(Array.from({ length: PULLS_AT_ONCE }, work));
  return images;
}

/**
 * Every container that has Kubernetes' libraries, or whose image could not be read. One that plainly lacks them, such as
 * a log shipper, is left out if it runs beside a Go client. Otherwise it may be the agent, in Python or Java.
 */
export function agentsIn(shape: PodShape, images: ReadonlyMap<string, Inspection>): Agent[] {
  const readings = candidatesIn(shape).flatMap((container) => read(container, images.get(container.image)!));
  const hasMainAgent = readings.some(({ container, release }) => release !== undefined && !container.runsOnce);
  return readings.filter(({ lacksLibraries }) => !(lacksLibraries && hasMainAgent));
}

function candidatesIn({ containers }: PodShape): Container[] {
  return containers.filter(({ image }) => !BYSTANDERS.includes(posix.basename(image.split('@')[0]!).split(':')[0]!));
}

function read(container: Container, inspection: Inspection): (Agent & { lacksLibraries?: boolean })[] {
  const { image } = inspection;
  if (image === undefined) return [{ container, doubt: `Its image: ${inspection.failure}.` }];
  const all = image.clients(container);
  const oldest = all.find(({ path }) => !BYSTANDERS.includes(posix.basename(path)));
  if (oldest !== undefined) return [{ container, release: oldest.release, program: oldest.path }];
  if (all.length > 0) return [];
  const unclear = image.programs(container).some(({ kind, modules }) => kind === 'packed' || modules.length > 0);
  return [{ container, doubt: `Its image: ${whyNoClient(image, container)}.`, lacksLibraries: !unclear }];
}
