import { pino, type Logger, type LoggerOptions } from 'pino';

const STANDARD_ERROR = 2;

/** Writes each line before it returns, so that an exit loses none. */
export async function createLogger(level: string, format: 'json' | 'pretty' | undefined): Promise<Logger> {
  const options: LoggerOptions = {
    level,
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    // pino would log every property of an error, and those of Node and undici can hold a whole request.
    serializers: { err: describeError, error: describeError },
  };
  if ((format ?? (process.stderr.isTTY ? 'pretty' : 'json')) === 'json') {
    return pino(options, pino.destination({ fd: STANDARD_ERROR, sync: true }));
  }
  const { build } = await import('pino-pretty');
  return pino(
    options,
    build({ destination: STANDARD_ERROR, sync: true, singleLine: true, colorize: process.stderr.isTTY === true }),
  );
}

function describeError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  return { type: error.name, message: error.message, code: (error as NodeJS.ErrnoException).code, stack: error.stack };
}
