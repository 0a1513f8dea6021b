import type { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';

import type { Source } from '../../reload/reloader.ts';
import { asAnchor, certificatesIn, splitCertificates } from '../../upstream/pem.ts';

/** The contents of `--client-ca-file`. */
export interface ClientAuthorities {
  readonly certificates: readonly X509Certificate[];
  /** The same, as Node's `ca` option. */
  readonly anchors: string[];
}

export function clientAuthoritiesFrom(file: string): Source<ClientAuthorities> {
  return {
    name: 'client-ca',
    files: () => [file],
    load() {
      const certificates = splitCertificates(certificatesIn(readFileSync(file, 'utf8'), file));
      return { certificates, anchors: certificates.map((certificate) => asAnchor(certificate, 'clients')) };
    },
  };
}
