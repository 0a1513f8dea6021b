import { statSync } from 'node:fs';
import { join } from 'node:path';

import { readIfPresent, replaceFile } from '../files.ts';
import type { AgentAccess } from './access.ts';

/**
 * Fills a directory that can be mounted over an agent's service account, for agents that know only the in-cluster
 * configuration: the proxy's CA, the pod's namespace, and the generated secret or else the pod's token.
 */
export function writeServiceAccount(directory: string, { authority, secret, serviceAccountDir }: AgentAccess): void {
  const tokenFile = join(serviceAccountDir, 'token');
  const token = secret ?? readIfPresent(tokenFile);
  if (!token) throw new Error(`there is no token in ${tokenFile} to copy: mount one, or set --service-account-dir`);

  if (authority !== undefined) replaceFile(join(directory, 'ca.crt'), authority, 0o644);
  replaceFile(join(directory, 'namespace'), readIfPresent(join(serviceAccountDir, 'namespace')) ?? 'default', 0o644);
  // Last, because client-go fails and is restarted without a token, but without a CA it carries on and never connects.
  replaceFile(join(directory, 'token'), token, secret === undefined ? statSync(tokenFile).mode & 0o644 : 0o600);
}
