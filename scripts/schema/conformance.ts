/**
 * Checks the schema and the protobuf codec against kubernetes/api's own samples. From 1.15 on, every release has each
 * kind filled in, as both protobuf and JSON. See docs/schema.md.
 */
import { parseArgs } from 'node:util';

import { equal, isObject, type Json, own } from '../../src/api/json.ts';
import { formatRelease, type Release } from '../../src/api/release.ts';
import { messageOf } from '../../src/api/status.ts';
import { parseJson } from '../../src/codec/json.ts';
import { decodeProtobuf, encodeProtobuf } from '../../src/codec/protobuf/object.ts';
import { Repository, tagOf } from './repository.ts';

const FIRST_WITH_SAMPLES = 15;

/** Where two values first differ. */
function difference(actual: Json | undefined, expected: Json | undefined, path = ''): string | undefined {
  if (equal(actual, expected)) return undefined;
  if (Array.isArray(actual) && Array.isArray(expected) && actual.length === expected.length) {
    return actual.map((item, i) => difference(item, expected[i], `${path}[${i}]`)).find(Boolean);
  }
  if (!isObject(actual) || !isObject(expected)) return path;
  const keys = Object.keys({ ...actual, ...expected });
  return keys.map((key) => difference(own(actual, key), own(expected, key), `${path}.${key}`)).find(Boolean);
}

/** What is wrong with one pair of samples, if anything. */
function check(protobuf: Buffer, json: Buffer, release: Release): string | undefined {
  const decoded = decodeProtobuf(protobuf, release);
  const twin = parseJson(json);
  if (!isObject(twin)) return 'the JSON sample is not an object';
  // A WatchEvent is the one kind whose JSON does not name it.
  const expected =
    decoded['kind'] === 'WatchEvent'
      ? { ...twin, kind: 'WatchEvent', apiVersion: decoded['apiVersion'] ?? null }
      : twin;
  const results = {
    decoding: decoded,
    'encoding what was decoded': decodeProtobuf(encodeProtobuf(decoded, release), release),
    'encoding the JSON': decodeProtobuf(encodeProtobuf(expected, release), release),
  };
  for (const [step, result] of Object.entries(results)) {
    const path = difference(result, expected);
    if (path !== undefined) return `${step} differs at ${path}`;
  }
  return undefined;
}

function checkRelease(api: Repository, release: Release): { samples: number; failures: number } {
  const files = api.read(tagOf(release), (path) => /^testdata\/HEAD\/.*\.(?:pb|json)$/.test(path));
  const samples = [...files].filter(([path]) => path.endsWith('.pb'));
  let failures = 0;
  for (const [path, protobuf] of samples) {
    let problem: string | undefined;
    try {
      const json = files.get(path.replace(/pb$/, 'json'));
      problem = json === undefined ? 'it has no JSON twin' : check(protobuf, json, release);
    } catch (error) {
      problem = messageOf(error);
    }
    if (problem === undefined) continue;
    failures++;
    console.error(`${formatRelease(release)} ${path}: ${problem}`);
  }
  console.log(`${formatRelease(release)}: ${samples.length - failures} of ${samples.length}`);
  return { samples: samples.length, failures };
}

function checkAll(): boolean {
  const { repos } = parseArgs({ options: { repos: { type: 'string' } } }).values;
  if (repos === undefined) throw new Error('usage: npx tsx scripts/schema/conformance.ts --repos DIRECTORY');
  const api = new Repository(repos, 'api');
  const results = api
    .releases()
    .filter((release) => release >= FIRST_WITH_SAMPLES)
    .map((release) => checkRelease(api, release));
  const samples = results.reduce((sum, result) => sum + result.samples, 0);
  const failures = results.reduce((sum, result) => sum + result.failures, 0);
  console.log(`${samples - failures} of ${samples} samples agree`);
  return samples > 0 && failures === 0;
}

try {
  process.exitCode = checkAll() ? 0 : 1;
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
