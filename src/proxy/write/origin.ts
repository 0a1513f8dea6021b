/** Reading, as the caller, the workload that a new object was made from. */

import { type Json, listAt } from '../../api/json.ts';
import type { Origin } from '../../skew/templates/restore.ts';
import { revisionsTarget } from '../../skew/templates/revisions.ts';
import type { ObjectBody } from '../../skew/write-body.ts';
import { objectOf, succeeded } from '../../upstream/response.ts';
import type { WriteRequest } from './attempt.ts';
import { askAsCaller, missingRight, readFirst, type Stored } from './stored.ts';

/**
 * Nothing for an object that names no workload. A read that fails for a passing reason is the answer to the create: the
 * controller tries again, whereas an object that is made without its fields stays so.
 */
export async function readOrigin(
  request: WriteRequest,
  { owner: reference, object }: ObjectBody,
): Promise<Origin | Extract<Stored, { is: 'failed' }> | undefined> {
  if (reference === undefined) return undefined;
  const { context, plan, denials } = request;
  const { ref } = reference;
  const ways = (['get', 'list'] as const).map((verb) => ({ verb, ref }));
  const read = await readFirst(
    request,
    ways.filter((way) => !denials.isCertain(context, way)),
  );
  if (read === undefined) return { reference, is: 'forbidden', because: `the caller lacks ${missingRight(ref)}` };
  if (read.is !== 'found') return read.is === 'absent' ? { reference, is: 'absent' } : read;

  let revisions: Json[] = [];
  const target = revisionsTarget(reference, read.object, object);
  const listing = { verb: 'list', ref: { ...ref, resource: 'controllerrevisions' } } as const;
  if (target !== undefined && !denials.isCertain(context, listing)) {
    const response = await askAsCaller(request, target);
    if (succeeded(response)) revisions = listAt(objectOf(response, plan.serverRelease), 'items');
    else if (response.status === 403) denials.add(context, listing);
    else if (response.status !== 404) return { is: 'failed', response };
  }
  return { reference, is: 'found', owner: read.object, revisions };
}
