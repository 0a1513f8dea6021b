import { hash } from 'node:crypto';

import type { Identity } from '../upstream/upstream.ts';
import { identityKey } from './context.ts';

/** Whose share of the memory budget a request counts against. */
export interface Caller {
  /** None for an anonymous caller. It does not reveal the credentials. */
  readonly key: string | undefined;
  /** The proxy has checked the credentials itself. */
  readonly isVerified: boolean;
}

/** A token is one caller, whoever it impersonates and however its header is spelt: the server reads only its second word. */
export function callerOf(identity: Identity): Caller {
  if (identity.credentials !== 'none') return { key: identityKey(identity), isVerified: true };
  // The server takes a caller with credentials of any other kind for an anonymous one.
  const token = /^bearer ([^ ]+)/i.exec(String(identity.headers['authorization']))?.[1];
  return { key: token && hash('sha256', token.trim(), 'base64'), isVerified: false };
}
