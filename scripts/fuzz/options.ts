import { parseArgs } from 'node:util';

export const USAGE = `usage: npm run fuzz -- [--seconds N] [--seed S] [--only TARGET,...] [--cases N] [--case N] [--slow-ms N]
  --seconds  how long to run, shared evenly between the targets (60)
  --cases    run this many cases of each target, however long they take
  --case     run only the case of this number
  --slow-ms  the processor time above which a case fails (1000)`;

export interface FuzzOptions {
  readonly seed: string;
  readonly only: readonly string[] | undefined;
  readonly seconds: number;
  readonly firstCase: number;
  readonly cases: number;
  readonly slowMs: number;
}

/** Throws an Error that names the flag at fault. */
export function readOptions(args: string[]): FuzzOptions {
  const text = { type: 'string' } as const;
  const options = { seconds: text, seed: text, only: text, cases: text, case: text, 'slow-ms': text };
  const { values } = parseArgs({ args, options });
  function count(flag: keyof typeof options): number | undefined {
    const value = values[flag];
    if (value !== undefined && !/^\d+$/.test(value)) throw new Error(`--${flag} must be a whole number`);
    return value === undefined ? undefined : Number(value);
  }
  const cases = count('case') === undefined ? count('cases') : 1;
  return {
    seed: values.seed ?? '1',
    only: values.only?.split(','),
    seconds: count('seconds') ?? (cases === undefined ? 60 : Infinity),
    firstCase: count('case') ?? 0,
    cases: cases ?? Infinity,
    slowMs: count('slow-ms') ?? 1000,
  };
}
