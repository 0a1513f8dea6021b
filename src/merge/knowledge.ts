import type { Release } from '../api/release.ts';
import type { Type } from '../schema/types.ts';

/** What a client knows of a value, beside what the server does. */
export interface Knowledge {
  /** The client's release. None for a client that is known only by its CRDs. */
  readonly release: Release | undefined;
  /** The value as the client's types have it. */
  readonly known: Type;
  /** The value as the server has it, for list keys and one-ofs. The server may store fields that are not in it. */
  readonly served: Type;
  /** `served` is incomplete: the server is newer than the schema, or the kind is a custom one. */
  readonly open: boolean;
}
