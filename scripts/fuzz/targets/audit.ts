/** An audit log, from its bytes to each of `scan`'s outputs. */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

import type { Json } from '../../../src/api/json.ts';
import { messageOf } from '../../../src/api/status.ts';
import { createClientDirectory } from '../../../src/client/directory.ts';
import { stringifyJson } from '../../../src/codec/json.ts';
import { loadSettings } from '../../../src/config/load.ts';
import { EventSplitter } from '../../../src/scan/audit/events.ts';
import { formatReport, reportOf } from '../../../src/scan/report.ts';
import { formatRules } from '../../../src/scan/rules.ts';
import { scan } from '../../../src/scan/scan.ts';
import { scratchDirectory } from '../../cluster/process.ts';
import { mutateBytes, mutateJson } from '../mutate.ts';
import type { Target } from '../target.ts';

const EVENTS: Json[] = [
  {
    stage: 'ResponseComplete',
    verb: 'update',
    user: { username: 'system:serviceaccount:shop:a', groups: ['b'] },
    userAgent: 'kubelet/v1.15.0 (linux/amd64) kubernetes/0123abc',
    objectRef: {
      apiGroup: 'apps',
      apiVersion: 'v1',
      resource: 'deployments',
      namespace: 'shop',
      subresource: 'status',
    },
    responseStatus: { code: 200 },
    requestObject: { items: [{ a: '"}]\\' }] },
  },
  {
    verb: 'list',
    requestURI: '/apis/batch/v1beta1/cronjobs?limit=1',
    user: { username: 'admin' },
    impersonatedUser: { username: 'c' },
    userAgent: 'manager/v0.0.0',
    annotations: { 'k8s.io/removed-release': '1.25' },
  },
];

const scratch = scratchDirectory();

/** The events in the pieces of a text, and then the fault, if there is one. */
function eventsIn(pieces: readonly Buffer[]): Json[] {
  const found: Json[] = [];
  const splitter = new EventSplitter('log', (event) => found.push(event));
  try {
    for (const piece of pieces) splitter.push(piece.toString('latin1'));
    splitter.end();
  } catch (error) {
    found.push(messageOf(error));
  }
  return found;
}

export const audit: Target = (random) => {
  const events = random.oneIn(2) ? EVENTS : EVENTS.map((event) => mutateJson(random, event));
  const text = random.pick([
    () => events.map((event) => `${stringifyJson(event)}\n`).join(''),
    () => JSON.stringify(events, undefined, 2),
    () => stringifyJson({ kind: 'EventList', items: events, metadata: {} }),
  ])();
  const saved = random.oneIn(5) ? random.pick([gzipSync(text), Buffer.from(text, 'utf16le')]) : Buffer.from(text);
  const input = events === EVENTS ? mutateBytes(random, saved) : saved;
  const pieces = random.chunks(input);
  const [log, rules] = [join(scratch.path, 'audit.log'), join(scratch.path, 'rules.yaml')];
  writeFileSync(log, input);
  async function run(): Promise<void> {
    assert.deepEqual(eventsIn(pieces), eventsIn([input]));
    const clients = createClientDirectory([]);
    const result = await scan({ cluster: undefined, auditLogs: [log], target: 25, clients, onProgress() {} });
    formatReport(reportOf(result, true));
    writeFileSync(rules, formatRules(result).join('\n'));
    await assert.doesNotReject(loadSettings(rules, undefined));
  }
  return { input, slowness: 5, run };
};
