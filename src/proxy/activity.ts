import type { Client } from '../client/client.ts';

/** How a write that the proxy looked into ended. */
export type WriteOutcome = 'patch' | 'put' | 'create' | 'forwarded' | 'refused' | 'observed';

/** Where the proxy reports what it does, for `/clients` and `/metrics`. It is never told a value. */
export interface Activity {
  /** Called for every request, so it must be cheap. `old` says that the client's release is older than the server's. */
  request(client: Client, handling: 'pass' | 'write' | 'view', old: boolean): void;
  /**
   * `kept` has the paths that were kept, or with `--observe` would have been, in the form `spec.containers[].name`.
   * `resource` comes from the caller's URL.
   */
  write(client: Client, resource: string, outcome: WriteOutcome, kept: readonly string[]): void;
}
