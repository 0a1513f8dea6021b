import { formatRelease, type Release } from '../api/release.ts';
import { productOf } from './user-agent.ts';

/**
 * The entry of `clients` that would cover a User-Agent, as one line of YAML. With no release it says `1.N`, which the
 * configuration refuses until somebody has filled it in.
 */
export function suggestRule(userAgent: string, release?: Release): string {
  const product = productOf(userAgent);
  const end = userAgent === product ? '$' : userAgent[product.length] === '/' ? '/' : '';
  const version = release === undefined ? '1.N' : formatRelease(release);
  return `- { userAgent: '^${literal(product)}${end}', version: '${version}' }`;
}

/** The entry of `webhooks` that would cover a path. */
export function suggestWebhookRule(path: string): string {
  return `- { path: '^${literal(path)}$', version: '1.N' }`;
}

/** A regular expression for exactly this text, in characters that are safe between YAML's single quotes. */
function literal(text: string): string {
  return text
    .replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
    .replace(/[^ -~]|'/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
