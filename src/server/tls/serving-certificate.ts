import { createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';

import { messageOf } from '../../api/status.ts';
import type { Source } from '../reloadable.ts';
import { parseCertificates } from './pem.ts';

export interface ServingCertificate {
  readonly cert: string;
  readonly key: string;
  /** What a caller must trust, in PEM. Never a key. */
  readonly authority: string;
  /** Milliseconds since the epoch. */
  readonly expires: number;
}

export interface CertificateFiles {
  readonly certFile: string;
  readonly keyFile: string;
  readonly caFile: string | undefined;
}

/** The user's own certificate. Between the replacement of one file and the other, the old pair stays in force. */
export function certificateFrom({ certFile, keyFile, caFile }: CertificateFiles): Source<ServingCertificate> {
  return {
    name: 'serving-certificate',
    files: () => [certFile, keyFile, ...(caFile === undefined ? [] : [caFile])],
    load() {
      const chain = parseCertificates(readFileSync(certFile, 'utf8'), certFile);
      const [cert, key] = [chain.join(''), readFileSync(keyFile, 'utf8')];
      try {
        if (!chain[0].checkPrivateKey(createPrivateKey(key))) throw new Error('the key belongs to another certificate');
        createSecureContext({ cert, key });
      } catch (error) {
        throw new Error(`cannot serve ${certFile} with the key ${keyFile}: ${messageOf(error)}`, { cause: error });
      }
      const trusted = caFile === undefined ? chain.slice(-1) : parseCertificates(readFileSync(caFile, 'utf8'), caFile);
      return { cert, key, authority: trusted.join(''), expires: Date.parse(chain[0].validTo) };
    },
  };
}
