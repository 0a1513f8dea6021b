import type { Release } from '../api/release.ts';
import { type ResourceRef, type RequestInfo, apiVersionOf, carriesWholeObject } from '../api/request.ts';
import type { Client } from '../client/client.ts';
import { builtInKnowledge, customKnowledge, type Knowledge } from '../merge/knowledge.ts';
import { kindAt } from '../schema/catalog.ts';

export function isOld({ release }: Client, serverRelease: Release): boolean {
  return release !== undefined && release < serverRelease;
}

/** What the client knows of the objects at a path, or nothing if it is not known to lack anything. */
export function knowledgeFor(
  client: Client,
  request: RequestInfo,
  served: ResourceRef,
  serverRelease: Release,
): Knowledge | undefined {
  const release = isOld(client, serverRelease) ? client.release : undefined;
  if (release === undefined && client.customTypes.size === 0) return undefined;

  const builtIn = kindAt(request);
  if (builtIn !== undefined) {
    return release === undefined
      ? undefined
      : builtInKnowledge(builtIn, kindAt(served) ?? builtIn, release, serverRelease);
  }
  const custom = carriesWholeObject(request)
    ? client.customTypes.get(`${apiVersionOf(request)}/${request.resource}`)
    : undefined;
  return custom === undefined && release === undefined ? undefined : customKnowledge(custom, release, serverRelease);
}
