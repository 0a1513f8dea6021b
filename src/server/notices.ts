import type { Logger } from 'pino';

const QUIET_MILLISECONDS = 60_000;
const MAX_NOTICES = 64;

export type Notify = (message: string, fields: { cause: string; [name: string]: unknown }) => void;

/** Warnings that a caller can provoke at will: each cause once a minute, and a bounded number of causes. */
export function createNotices(logger: Logger): Notify {
  const seen = new Set<string>();
  let since = Date.now();
  return (message, fields) => {
    if (Date.now() - since > QUIET_MILLISECONDS) {
      seen.clear();
      since = Date.now();
    }
    const key = `${message}: ${fields.cause}`;
    if (seen.has(key) || seen.size >= MAX_NOTICES) {
      logger.debug(fields, message);
    } else {
      seen.add(key);
      logger.warn(fields, message);
    }
  };
}
