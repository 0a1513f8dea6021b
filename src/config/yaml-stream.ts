/** Feeds a file to the YAML library piece by piece, so that it can be stopped, and so that requests are served meanwhile. */
import { setImmediate as nextTurn } from 'node:timers/promises';

import { Composer, type CST, type Document, Lexer, Parser } from 'yaml';

/** The library recurses several frames deep for each level, and overflowing the stack there can abort Node. */
export const MAX_FILE_DEPTH = 200;

const TOKENS_PER_TURN = 2000;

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
  const [parser, composer] = [new Parser(), new Composer(OPTIONS)];
  let tokens = 0;
  function* compose(parsed: Iterable<CST.Token>): Generator<Document.Parsed> {
    for (const token of parsed) {
      if (token.type === 'document') tokens = 0;
      yield* composer.next(token);
    }
  }
  for (const lexeme of new Lexer().lex(text)) {
    for (const document of compose(parser.next(lexeme))) yield document;
    if (parser.stack.length > MAX_FILE_DEPTH + 2) {
      throw new LimitError(parser.offset, `is nested more than ${MAX_FILE_DEPTH} levels deep`);
    }
    if (++tokens > maxTokens) {
      throw new LimitError(parser.offset, `has a document of more than ${maxTokens} YAML tokens; split it with ---`);
    }
    if (tokens % TOKENS_PER_TURN === 0) await nextTurn();
  }
  yield* compose(parser.end());
  yield* composer.end();
}
