/** Protobuf put together by hand, sharing no code with the codec, and the recorded requests. */
import { readFileSync } from 'node:fs';

export function varint(value: number | bigint): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest % 128n) + 128);
  return Buffer.from([...bytes, Number(rest)]);
}

export function integer(number: number, value: number | bigint): Buffer {
  return Buffer.concat([varint(number * 8), varint(value)]);
}

/** A string, bytes, or a message made of `parts`. */
export function field(number: number, ...parts: (string | Uint8Array)[]): Buffer {
  const value = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([varint(number * 8 + 2), varint(value.length), value]);
}

export function envelope(apiVersion: string, kind: string, ...fields: Buffer[]): Buffer {
  const typeMeta = field(1, field(1, apiVersion), field(2, kind));
  return Buffer.concat([Buffer.from('k8s\0'), typeMeta, field(2, ...fields), field(3), field(4)]);
}

const capture = (name: string, release: number) => ({
  name,
  release,
  bytes: readFileSync(new URL(`../fixtures/captures/${name}.pb`, import.meta.url)),
});

export const CAPTURES = {
  podStatus: capture('kubelet-1.9-put-pod-status', 9),
  lease: capture('kubelet-1.15-put-lease', 15),
  nodeStatus: capture('controller-manager-1.15-put-node-status', 15),
  replicaSet: capture('controller-manager-1.15-put-replicaset', 15),
};
