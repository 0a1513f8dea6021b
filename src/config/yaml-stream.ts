/** Feeds a file to the YAML library piece by piece, so that it can be stopped, and so that requests are served meanwhile. */
import { setImmediate as nextTurn } from 'node:timers/promises';

import { Composer, type CST, type Document, Lexer, Parser } from 'yaml';

/** The library recurses several frames deep for each level, and overflowing the stack there can abort Node. */
export const MAX_FILE_DEPTH = 200;

/** Nobody reads further than this, and each error takes a kilobyte and a pass over the text. */
export const MAX_PROBLEMS = 100;

const TOKENS_PER_TURN = 2000;
/** The library takes as much memory for this much of a long value as for a token. */
const CHARACTERS_PER_TOKEN = 16;
/** Starting a document costs as much as this many. */
const TOKENS_PER_DOCUMENT = 40;
/** A whole file may have as many tokens as this many of the largest documents. */
const DOCUMENTS_PER_FILE = 8;

/** Equal keys are found by the caller, since the library's search for them takes quadratic time. */
const OPTIONS = { merge: true, uniqueKeys: false, logLevel: 'error' } as const;

/** A limit that was passed at `offset`. */
export class LimitError extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

/** The documents in `text`, one at a time. Throws a LimitError. A token is a word, a mark, a space or a line break. */
export async function* documentsIn(text: string, maxTokens: number): AsyncGenerator<Document.Parsed> {
  const [parser, composer] = [new Parser(), quietAfterManyErrors(new Composer(OPTIONS))];
  let [tokens, documentStart, turnStart, strayTokens] = [0, 0, 0, 0];
  function* compose(parsed: Iterable<CST.Token>): Generator<Document.Parsed> {
    for (const token of parsed) {
      if (token.type === 'document') documentStart = tokens += TOKENS_PER_DOCUMENT;
      if (token.type === 'error') strayTokens++;
      yield* composer.next(token);
    }
  }
  for (const lexeme of new Lexer().lex(text)) {
    for (const document of compose(parser.next(lexeme))) yield document;
    if (strayTokens >= MAX_PROBLEMS) break;
    tokens += 1 + Math.floor(lexeme.trimStart().length / CHARACTERS_PER_TOKEN);
    if (parser.stack.length > MAX_FILE_DEPTH + 2) {
      throw new LimitError(parser.offset, `is nested more than ${MAX_FILE_DEPTH} levels deep`);
    }
    if (tokens - documentStart > maxTokens) {
      throw new LimitError(parser.offset, `has a document of more than ${maxTokens} YAML tokens; split it with ---`);
    }
    if (tokens > maxTokens * DOCUMENTS_PER_FILE) {
      throw new LimitError(parser.offset, `has more than ${maxTokens * DOCUMENTS_PER_FILE} YAML tokens`);
    }
    if (tokens - turnStart < TOKENS_PER_TURN) continue;
    turnStart = tokens;
    await nextTurn();
  }
  yield* compose(parser.end());
  yield* composer.end(strayTokens > 0);
}

/** The library has no option for this, and one long value can hold a million bad escapes. */
function quietAfterManyErrors(composer: Composer): Composer {
  type Report = (source: unknown, code: string, message: string, warning?: boolean) => void;
  const internals = composer as unknown as { onError: Report; errors: unknown[]; warnings: unknown[] };
  const report = internals.onError;
  internals.onError = (source, code, message, warning) => {
    const reported = warning ? internals.warnings : internals.errors;
    // An unknown tag is the one warning that the reader acts on, so others must not crowd it out.
    if (warning && code !== 'TAG_RESOLVE_FAILED') return;
    if (reported.length < MAX_PROBLEMS) report(source, code, message, warning);
  };
  return composer;
}
