import { LRUCache } from 'lru-cache';

import { type JsonObject, stringAt } from '../../api/json.ts';
import { pathOf } from '../../api/request.ts';
import { encodingOf } from '../../codec/encoding.ts';
import { needsProtobuf } from '../../codec/protobuf/object.ts';
import { NEWEST_RELEASE } from '../../schema/catalog.ts';
import { type Answer, objectOf, succeeded } from '../answer.ts';
import { type Call, identityKey, objectAddress } from '../call.ts';

const MAX_BYTES = 8 * 1024 * 1024;
/** A key, the answer's headers, and the pooled buffer that a small body keeps alive. */
const ENTRY_OVERHEAD = 8 * 1024;
const KEEP_MS = 5 * 60_000;

/**
 * The objects that the server has just given to each caller, so that the PUT which follows needs no read. Nothing
 * depends on an entry being fresh: it is used only at the PUT's own resourceVersion, to which the write is pinned.
 */
export class ObjectMemory {
  readonly #answers = new LRUCache<string, Answer>({
    maxSize: MAX_BYTES,
    sizeCalculation: (answer) => answer.body.length + (answer.gzipped?.length ?? 0) + ENTRY_OVERHEAD,
    ttl: KEEP_MS,
  });

  /** Takes the server's answer to a get or a write, before any view. */
  remember(call: Call, answer: Answer): void {
    if (call.knowledge === undefined || !succeeded(answer) || !isAsStored(call, answer)) return;
    const { verb, subresource } = call.request;
    if (verb !== 'create') this.#answers.set(keyOf(call, call.request.name), answer);
    else if (subresource === undefined) {
      const name = stringAt(wholeObject(call, answer), 'metadata', 'name');
      if (name) this.#answers.set(keyOf(call, name), answer);
    }
  }

  recall(call: Call, resourceVersion: string): JsonObject | undefined {
    const answer = this.#answers.get(keyOf(call, call.request.name));
    const object = answer && wholeObject(call, answer);
    // Until 1.21, `pods/ephemeralcontainers` answered with a kind of its own, under the pod's resourceVersion.
    if (call.kind !== undefined && stringAt(object, 'kind') !== call.kind) return undefined;
    return stringAt(object, 'metadata', 'resourceVersion') === resourceVersion ? object : undefined;
  }
}

/** A dry run's answer has the edited content under the stored resourceVersion, and an export is stripped. */
function isAsStored(call: Call, answer: Answer): boolean {
  const query = new URLSearchParams(call.request.query);
  if (query.has('dryRun') || query.has('export') || /\bas=/.test(call.incoming.headers.accept ?? '')) return false;
  const encoding = encodingOf(answer.headers['content-type']);
  return (
    encoding === 'json' || (encoding === 'protobuf' && call.kind !== undefined && call.serverRelease <= NEWEST_RELEASE)
  );
}

function wholeObject(call: Call, answer: Answer): JsonObject | undefined {
  try {
    const object = objectOf(answer, call.serverRelease);
    return needsProtobuf(object) || stringAt(object, 'apiVersion')?.startsWith('meta.k8s.io/') ? undefined : object;
  } catch {
    return undefined; // The caller gets the answer as it is, and its next write reads the object anew.
  }
}

/** An upgraded server can show the same resourceVersion with more fields, so its release is part of the key. */
function keyOf(call: Call, name: string | undefined): string {
  return `${identityKey(call.identity)} ${call.serverRelease} ${pathOf({ ...objectAddress(call), name })}`;
}
