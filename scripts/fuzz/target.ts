import type { Random } from './random.ts';

export interface Case {
  /** Saved to a file if the case fails. */
  readonly input: Buffer;
  /** How many times `--slow-ms` it may take, for a parser that lets requests be served while it runs. */
  readonly slowness?: number;
  /** May return, or throw a refusal: a StatusError other than a 500, an InputError or an UnreadableError. All else is a fault. */
  run(): unknown;
}

/** Makes one case, with no choice that does not come from `random`. */
export type Target = (random: Random) => Case | Promise<Case>;
