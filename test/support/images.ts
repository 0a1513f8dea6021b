/** Container images, built in memory: their layers, their OCI blobs, and the archives that tools save them as. */
import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';

export type Files = Record<string, string | Buffer | { symlink: string } | { hardlink: string }>;

export interface ImageSpec {
  /** The lowest first. Files become a gzip layer, and a buffer is taken as it is. */
  layers: (Files | Buffer)[];
  entrypoint?: string[];
  cmd?: string[];
  env?: string[];
  architecture?: string;
}

export interface Blob {
  descriptor: { mediaType: string; digest: string; size: number; platform?: object };
  content: Buffer;
}

/** `zstd -19` of a tar archive that holds `manager`, a Go program with k8s.io/api v0.20.0. */
export const ZSTD_LAYER = Buffer.from(
  'KLUv/QRo9QQAogccIZBNB+v//////9+SgqOAf2iB22EHeHLU0b7SY87kokaIDFyc/qAXidtZg7v0YzCiqyhyOe2DNncNHAyNtV0qu+E0uWiWzNZhAWAHAAJIekb+2bPgF/J5VqW+P1s5uiZII7VnJ/U/z1qX/+xVl92sFhIg4FzaYpuQX1SQpvPp9iEFjKEOJDnLECpYi5GAAnAEsHQATl0Er5MT5gLCnf94',
  'base64',
);

export const digestOf = (content: Buffer) => `sha256:${createHash('sha256').update(content).digest('hex')}`;

export async function tar(files: Files): Promise<Buffer> {
  // The same files give the same digest.
  const mtime = new Date(0);
  const archive = pack();
  const packed = buffer(archive as AsyncIterable<Buffer>);
  for (const [name, file] of Object.entries(files)) {
    if (typeof file === 'string' || Buffer.isBuffer(file)) archive.entry({ name, mtime, mode: 0o755 }, file);
    else if ('symlink' in file) archive.entry({ name, mtime, type: 'symlink', linkname: file.symlink });
    else archive.entry({ name, mtime, type: 'link', linkname: file.hardlink });
  }
  archive.finalize();
  return packed;
}

function blob(type: string, value: Buffer | object, platform?: object): Blob {
  const content = Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value));
  const mediaType = `application/vnd.oci.image.${type}`;
  return { content, descriptor: { mediaType, digest: digestOf(content), size: content.length, platform } };
}

function manifest(type: string, body: object, platform?: object) {
  return blob(type, { schemaVersion: 2, mediaType: `application/vnd.oci.image.${type}`, ...body }, platform);
}

function configOf({ entrypoint, cmd, env, architecture = 'amd64' }: ImageSpec, diffIds: string[] = []) {
  const config = { Entrypoint: entrypoint, Cmd: cmd, Env: env };
  return { os: 'linux', architecture, config, rootfs: { type: 'layers', diff_ids: diffIds } };
}

/** Every blob of an image, each after those that it names. A list of images becomes a multi-platform index. */
export async function ociBlobs(spec: ImageSpec | ImageSpec[]): Promise<Blob[]> {
  if (Array.isArray(spec)) {
    const images = await Promise.all(spec.map(ociBlobs));
    const manifests = images.map((blobs) => blobs.at(-1)!.descriptor);
    return [...images.flat(), manifest('index.v1+json', { manifests })];
  }
  const packed = spec.layers.map(async (files) =>
    Buffer.isBuffer(files) ? files : gzipSync(await tar(files), { level: 1 }),
  );
  const layers = (await Promise.all(packed)).map((content) => blob('layer.v1.tar+gzip', content));
  const config = blob('config.v1+json', configOf(spec));
  const body = { config: config.descriptor, layers: layers.map(({ descriptor }) => descriptor) };
  const platform = { os: 'linux', architecture: spec.architecture ?? 'amd64' };
  return [...layers, config, manifest('manifest.v1+json', body, platform)];
}

/** The files of an OCI layout, as skopeo, containerd and Docker 25 write it. */
export async function ociLayout(spec: ImageSpec | ImageSpec[]): Promise<Record<string, Buffer>> {
  const blobs = await ociBlobs(spec);
  return {
    ...Object.fromEntries(
      blobs.map(({ descriptor, content }) => [`blobs/${descriptor.digest.replace(':', '/')}`, content]),
    ),
    'index.json': manifest('index.v1+json', { manifests: [blobs.at(-1)!.descriptor] }).content,
    'oci-layout': Buffer.from('{"imageLayoutVersion":"1.0.0"}'),
  };
}

/** What `docker save` wrote up to Docker 24, for images by name. */
export async function dockerArchive(images: Record<string, ImageSpec & { layers: Files[] }>): Promise<Buffer> {
  const files: Files = {};
  const saved = [];
  for (const [name, spec] of Object.entries(images)) {
    const layers = await Promise.all(spec.layers.map((layer) => tar(layer as Files)));
    const config = Buffer.from(JSON.stringify(configOf(spec, layers.map(digestOf))));
    const Config = `${digestOf(config).slice(7)}.json`;
    const Layers = layers.map((layer) => `${digestOf(layer).slice(7)}/layer.tar`);
    Object.assign(files, { [Config]: config }, ...Layers.map((path, i) => ({ [path]: layers[i] })));
    saved.push({ Config, RepoTags: [name], Layers });
  }
  return tar({ ...files, 'manifest.json': JSON.stringify(saved) });
}
