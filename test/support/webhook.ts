/** A stand-in webhook, and the proxy in front of it. */
import { createAuthority, issueCertificate } from '../../scripts/cluster/certificates.ts';
import { startWebhookServer, type WebhookHandler } from '../../scripts/cluster/old-webhook.ts';
import type { ProxyOptions } from '../../scripts/cluster/proxy-process.ts';
import { stopAtEnd } from './cluster-teardown.ts';
import { startProxy } from './proxy.ts';

export async function startWebhook(handle: WebhookHandler, hosts = ['127.0.0.1'], port = 0) {
  const authority = await createAuthority('webhooks');
  const keyPair = await issueCertificate(authority, { name: 'webhook', hosts });
  return { ...stopAtEnd(await startWebhookServer(keyPair, handle, port)), ca: authority.cert, keyPair };
}

export function startWebhookProxy(webhook: { url: string; ca: string }, options: ProxyOptions) {
  return startProxy(webhook, { ...options, webhook: true });
}
