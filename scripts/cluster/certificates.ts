/** Throwaway certificate authorities. Everything is PEM text. */
import { createPrivateKey, KeyObject, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';

export interface KeyPair {
  cert: string;
  key: string;
}

export interface Subject {
  name: string;
  groups?: readonly string[];
  /** Host names and addresses, for a serving certificate. */
  hosts?: readonly string[];
  notAfter?: Date;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 24 * 60 * 60 * 1000;

/** A root, or an intermediate under `parent`. */
export function createAuthority(name: string, parent?: KeyPair): Promise<KeyPair> {
  return sign({ name }, parent, true);
}

/** A certificate that is good for both clients and servers. */
export function issueCertificate(authority: KeyPair, subject: Subject): Promise<KeyPair> {
  return sign(subject, authority, false);
}

async function sign(subject: Subject, authority: KeyPair | undefined, isAuthority: boolean): Promise<KeyPair> {
  // Most test files issue no certificate, and each of them is a process that would load this.
  const x509 = await import('@peculiar/x509');
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const name = new x509.Name([
    ...(subject.groups ?? []).map((group) => ({ O: [{ utf8String: group }] })),
    ...(subject.name === '' ? [] : [{ CN: [{ utf8String: subject.name }] }]),
  ]);
  const hosts = (subject.hosts ?? []).map((value) => ({ type: isIP(value) ? x509.IP : x509.DNS, value }) as const);
  const { digitalSignature, keyCertSign } = x509.KeyUsageFlags;
  const extensions = !isAuthority
    ? [
        new x509.KeyUsagesExtension(digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth, x509.ExtendedKeyUsage.serverAuth]),
        ...(hosts.length > 0 ? [new x509.SubjectAlternativeNameExtension(hosts)] : []),
      ]
    : [
        new x509.KeyUsagesExtension(digitalSignature | keyCertSign, true),
        new x509.BasicConstraintsExtension(true, undefined, true),
      ];

  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(8).toString('hex')}`,
    subject: name,
    issuer: authority ? new x509.X509Certificate(authority.cert).subjectName : name,
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: subject.notAfter ?? new Date(Date.now() + 30 * DAY_MS),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: authority ? await signingKey(authority) : keys.privateKey,
    extensions,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'sec1', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key };
}

function signingKey(authority: KeyPair): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  return webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']);
}
