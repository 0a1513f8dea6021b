import { X509Certificate } from 'node:crypto';

import { messageOf } from '../../api/status.ts';

/** Every certificate in a PEM text. Throws if there is none or one is damaged, as in a file that is half written. */
export function parseCertificates(pem: string, origin: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*(?:-----END CERTIFICATE-----)?/g) ?? [];
  const [first, ...rest] = blocks.map((block) => {
    try {
      return new X509Certificate(block);
    } catch (error) {
      throw new Error(`${origin} holds a damaged certificate: ${messageOf(error)}`, { cause: error });
    }
  });
  if (first === undefined) throw new Error(`${origin} holds no PEM certificate`);
  return [first, ...rest];
}
