/** `--observe`: the write is resolved as ever, but the caller's own bytes are sent. */

import { equal, type JsonObject, stringAt } from '../../api/json.ts';
import { preconditionOf } from '../../api/resource-version.ts';
import { messageOf } from '../../api/status.ts';
import type { Finding } from '../../merge/findings.ts';
import { valueAtPath } from '../../merge/path.ts';
import { decodeWrite } from '../../skew/write-body.ts';
import { type Resolution, resolveWrite } from '../../skew/write.ts';
import { objectIfAny } from '../../upstream/response.ts';
import { sendAs, type WriteRequest, type WriteResult } from './attempt.ts';
import { readStored } from './stored.ts';

type Forecast = Pick<Resolution, 'findings'> & Partial<Resolution>;

export async function observe(request: WriteRequest): Promise<WriteResult> {
  const { plan, raw } = request;
  const forecast = await foresee(request).catch((error: unknown): Forecast => ({
    findings: [{ is: 'doubt', path: [], message: messageOf(error) }],
  }));
  const result = await sendAs('observed', request, { body: raw });
  if (forecast.findings.length === 0) return result;
  const answer = objectIfAny(result.response, plan.serverRelease);
  return { ...result, findings: forecast.findings.filter((finding) => !survived(finding, forecast.intended, answer)) };
}

/** What the proxy would have done. Throws what it would have refused with. */
async function foresee(request: WriteRequest): Promise<Forecast> {
  const { plan, raw } = request;
  const body = decodeWrite(plan, raw);
  if (body === undefined) return { findings: [] };
  let stored: JsonObject | undefined;
  if (plan.request.verb !== 'create') {
    const read = await readStored(request, body);
    if (read.is !== 'found') return { findings: read.is === 'forbidden' ? [{ ...read, is: 'unchecked' }] : [] };
    stored = read.object;
  }
  const resolution = resolveWrite(plan, body, stored, Date.now());
  const { intended, direct, findings } = resolution;
  const isStale =
    stored !== undefined && (preconditionOf(intended) ?? preconditionOf(stored)) !== preconditionOf(stored);
  if (isStale) return { findings: [] };
  if (findings.length > 0 || equal(intended, direct)) return resolution;
  return { findings: [{ is: 'note', message: 'this write would have been changed, though it loses no field' }] };
}

/** The server itself puts some fields back, such as a Service's `clusterIPs`, and those were never at risk. */
function survived(finding: Finding, intended: JsonObject | undefined, answer: JsonObject | undefined): boolean {
  if (finding.is !== 'kept' && finding.is !== 'guessed') return false;
  if (stringAt(answer, 'kind') !== stringAt(intended, 'kind')) return false;
  return equal(valueAtPath(answer, finding.path), valueAtPath(intended, finding.path));
}
