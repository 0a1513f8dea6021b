/** What users write. The files are only read: nothing that a kubeconfig names is run or connected to. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { stringifyJson } from '../../../src/codec/json.ts';
import { parseYaml } from '../../../src/codec/yaml.ts';
import { readCustomTypes } from '../../../src/config/crds.ts';
import { readKubeconfig } from '../../../src/config/kubeconfig.ts';
import { loadSettings } from '../../../src/config/load.ts';
import { readManifest, removeSidecars } from '../../../src/inject/manifest.ts';
import { scratchDirectory } from '../../cluster/process.ts';
import { mutateBytes, mutateJson } from '../mutate.ts';
import type { Target } from '../target.ts';

const KUBECONFIG = `current-context: a
contexts: [{ name: a, context: { cluster: b, user: c } }]
clusters:
  - name: b
    cluster: { server: 'https://127.0.0.1:1', certificate-authority-data: YQ==, tls-server-name: d }
users:
  - name: c
    user:
      token: &token e
      client-key: key.pem
      exec: { command: ./none, args: [*token], env: [{ name: A, value: 1 }] }
      auth-provider: { name: oidc, config: { id-token: f } }
`;

const scratch = scratchDirectory();

function textOf(path: string): string {
  return readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
}

function fileTarget(sample: string, read: (file: string) => Promise<unknown>): Target {
  const value = parseYaml(Buffer.from(sample));
  return (random) => {
    const input = random.pick([
      () => mutateBytes(random, sample),
      () => mutateBytes(random, random.oneIn(4) ? Buffer.from(sample, 'utf16le') : stringifyJson(value)),
      () => Buffer.from(stringifyJson(mutateJson(random, value))),
    ])();
    const file = join(scratch.path, 'input.yaml');
    writeFileSync(file, input);
    return { input, slowness: 5, run: () => read(file) };
  };
}

export const FILE_TARGETS = {
  configuration: fileTarget(textOf('config/example.yaml'), (file) => loadSettings(file, undefined)),
  kubeconfig: fileTarget(KUBECONFIG, readKubeconfig),
  crd: fileTarget(textOf('test/fixtures/inputs/routes-crd.yaml'), readCustomTypes),
  manifest: fileTarget(textOf('test/fixtures/inputs/operator.yaml'), async (file) =>
    removeSidecars(await readManifest(file, readFileSync(file, 'utf8')), () => {}),
  ),
};
