/** A new object → what has to be read to find the template that it was made from. */

import { type JsonObject, listAt, stringAt, valueAt } from '../../api/json.ts';
import type { ResourceRef } from '../../api/request.ts';
import { canLose, knowledgeAt } from '../../merge/knowledge.ts';
import { releasesOf } from '../../schema/catalog.ts';
import { splitApiVersion } from '../../shims/retired/table.ts';
import type { Plan } from '../plan.ts';
import { type Maker, MAKERS } from './makers.ts';

/** The workload that a new object names as its owner. */
export interface OwnerReference {
  readonly maker: Maker;
  readonly ref: ResourceRef;
  readonly uid: string;
}

/** Any of these may stand for another: old releases had the workloads elsewhere, and the UID settles it. */
const BUILT_IN_VERSION = /^(?:v1|(?:apps|batch|extensions)\/v\w+)$/;
/** A name that could not be stored names nothing, and must not become part of a path. */
const OBJECT_NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;

/** Nothing unless this creates an object from a workload's template, of which the client may not know every field. */
export function templateOwnerOf(plan: Plan, object: JsonObject): OwnerReference | undefined {
  const { request, kind, knowledge } = plan;
  if (request.verb !== 'create' || request.subresource !== undefined || knowledge === undefined) return undefined;
  const references = listAt(object, 'metadata', 'ownerReferences');
  const controllers = references.filter((reference) => valueAt(reference, 'controller') === true);

  for (const reference of controllers.length > 0 ? controllers : references) {
    const [apiVersion = '', name = '', uid] = ['apiVersion', 'name', 'uid'].map((key) => stringAt(reference, key));
    const maker = MAKERS.find((each) => each.makes === kind && each.kind === stringAt(reference, 'kind'));
    if (maker === undefined || !uid || !BUILT_IN_VERSION.test(apiVersion) || !OBJECT_NAME.test(name)) continue;
    const spec = knowledgeAt(knowledge, [...maker.to, 'spec']);
    if (spec === undefined || !canLose(spec)) return undefined;
    const isServed = (releasesOf(maker.apiVersion, maker.kind)?.first ?? 0) <= plan.serverRelease;
    const version = splitApiVersion(isServed ? maker.apiVersion : apiVersion);
    return { maker, uid, ref: { ...version, resource: maker.resource, namespace: request.namespace, name } };
  }
  return undefined;
}
