/** The API server's audit log, which shows the verb, the user and the body that really arrived. */
import { createReadStream, existsSync, statSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { Document } from './client.ts';

export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['system:apiserver'] },
    { level: 'Request', verbs: ['create', 'update', 'patch', 'delete'] },
    { level: 'Metadata' },
  ],
};

export interface AuditEvent {
  verb: string;
  stage: string;
  requestURI: string;
  userAgent?: string;
  user: { username: string; groups: string[] };
  impersonatedUser?: { username: string; groups?: string[] };
  objectRef?: { resource: string; namespace?: string; name?: string; subresource?: string; apiVersion?: string };
  responseStatus?: { code: number; message?: string };
  requestObject?: Document;
}

/** Reads the events that are logged from now on. Other processes may share the server, so the past can be long. */
export function followAuditLog(path: string): () => Promise<readonly AuditEvent[]> {
  const events: AuditEvent[] = [];
  let offset = existsSync(path) ? statSync(path).size : 0;
  let reading = Promise.resolve(events);

  async function readMore(): Promise<AuditEvent[]> {
    const bytes = await buffer(createReadStream(path, { start: offset }));
    const whole = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
    offset += whole.length;
    for (const line of whole.toString().split('\n')) {
      // The first line may be the end of one that was being written when we began.
      if (line.startsWith('{"kind":"Event","apiVersion":"audit.')) events.push(JSON.parse(line) as AuditEvent);
    }
    return events;
  }

  return () => (reading = reading.then(readMore));
}
