import { type Document, isScalar, LineCounter, visit, type YAMLError } from 'yaml';

import type { Json } from '../api/json.ts';
import { InputError, type Problem } from './input-error.ts';
import { displayName, readText } from './text.ts';
import { documentsIn, LimitError, MAX_PROBLEMS } from './yaml-stream.ts';
import { type Fault, inspect, offsetAt, type Position, REPEATED_KEY } from './yaml-tree.ts';

/** A serving proxy reads its files again whenever they change, and has little memory to spare for that. */
const SERVING_LIMITS = { bytes: 16 * 1024 * 1024, tokens: 250_000 };
export const OFFLINE_LIMITS = { bytes: 256 * 1024 * 1024, tokens: 5_000_000 };

const NO_BREAK_SPACE = 'this line has a no-break space; replace it with a plain one';

export type Location = readonly (string | number)[];

/** A value from a file that can still say on which line each of its parts stood. */
export interface Source {
  readonly value: Json;
  /** A problem with the part at `location`, or with its nearest parent if there is no such part. */
  problem(location: Location, cause: string): Problem;
}

export interface DocumentSource extends Source {
  /** Where the document starts and ends in the text. */
  readonly range: readonly [start: number, end: number];
}

export interface ReadOptions {
  /** Numbers come out as the text that was written, so that `1.20` is not `1.2`. */
  readonly numbersAsText?: boolean;
  /** The file holds credentials, so no message may quote it. */
  readonly secret?: boolean;
  /** The process serves nobody, so the file may be as large as a dump of a cluster's objects. */
  readonly offline?: boolean;
  /** Of a key that is given twice, the last counts. kubectl and Helm read manifests so, and charts rely on it. */
  readonly repeatedKeys?: boolean;
}

/**
 * The one reader of what users write: YAML or JSON, in any encoding that `readText` takes. Returns the documents that
 * are not empty, and throws an InputError with every syntax error.
 */
export async function readDocuments(file: string, options: ReadOptions = {}): Promise<Source[]> {
  return parseDocuments(file, await readText(file, limitsOf(options).bytes), options);
}

function limitsOf({ offline }: ReadOptions): typeof SERVING_LIMITS {
  return offline ? OFFLINE_LIMITS : SERVING_LIMITS;
}

/** `readDocuments` for a caller that has read the text, because it needs that too. */
export async function parseDocuments(file: string, saved: string, options: ReadOptions): Promise<DocumentSource[]> {
  const text = withoutJsonComments(saved);
  const lineAt = lineFinder(text);
  const problemAt = (offset: number, cause: string): Problem => ({
    file: displayName(file),
    line: lineAt(offset),
    cause,
  });

  const problems: Problem[] = [];
  const sources: DocumentSource[] = [];
  function add(document: Document.Parsed): void {
    const { faults: found, root } = inspect(document);
    const oversights = found.filter(([, cause]) => !options.repeatedKeys || cause !== REPEATED_KEY);
    const errors = errorsOf(document, options);
    const faults = [...errors, ...oversights.filter(([, cause]) => errors.length === 0 || cause === REPEATED_KEY)]
      .slice(0, MAX_PROBLEMS)
      .map(([offset, cause]) => problemAt(...(slipBefore(text, offset) ?? [offset, slipAt(text, offset) ?? cause])));
    // One slip sets off several errors on its line, and the first is the one that names it.
    problems.push(...faults.filter((fault, i) => fault.line !== faults[i - 1]?.line));
    if (faults.length > 0) return;
    if (options.numbersAsText) keepNumbersAsText(document);
    try {
      const value = document.toJS() as Json;
      const [start, , end] = document.range;
      if (value !== null) sources.push({ ...sourceOf(value, root, problemAt), range: [start, end] });
    } catch {
      problems.push(problemAt(document.range[0], '<< merges what is not a mapping'));
    }
  }

  try {
    for await (const document of documentsIn(text, limitsOf(options).tokens)) {
      add(document);
      if (problems.length >= MAX_PROBLEMS) break;
    }
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    problems.push(problemAt(error.offset, error.message));
  }
  if (problems.length > 0) throw new InputError(problems);
  return sources;
}

/** A function of its own, so that the source does not keep the parser's tree alive. */
function sourceOf(value: Json, root: Position, problemAt: (offset: number, cause: string) => Problem): Source {
  return { value, problem: (location, cause) => problemAt(offsetAt(root, location), cause) };
}

/** Returns a function from an offset to its line. Most files have no problem, so lines are found only when asked for. */
function lineFinder(text: string): (offset: number) => number {
  const lines = new LineCounter();
  let next = 0;
  return (offset) => {
    for (; next <= offset; next = text.indexOf('\n', next) + 1 || Infinity) lines.addNewLine(next);
    return lines.linePos(offset).line;
  };
}

/** The part of a source at `location`, whose value the caller has already found. */
export function partOf(source: Source, location: Location, value: Json): Source {
  return { value, problem: (at, cause) => source.problem([...location, ...at], cause) };
}

/** Editors allow `//` and block comments in JSON. They become spaces, so that every line keeps its number. */
export function withoutJsonComments(text: string): string {
  if (!/^\s*(?:[{[]|\/[/*])/.test(text)) return text;
  // An unclosed string or comment matches too, or the search would start over at each of its characters.
  const stringOrComment = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\n]*'|(?<=^|[\s,])(?:(\/\/.*|\/\*[^]*?\*\/)|\/\*[^]*)/g;
  return text.replace(
    stringOrComment,
    (match, comment?: string) => comment?.replace(/.+/g, (line) => ' '.repeat(line.length)) ?? match,
  );
}

/** What pasting leaves on a line. The parser would name only its effect. */
function slipAt(text: string, offset: number): string | undefined {
  const [line = ''] = text.slice(text.lastIndexOf('\n', offset - 1) + 1).split('\n', 1);
  if (line.includes('\u00a0')) return NO_BREAK_SPACE;
  if (line.startsWith('```')) return 'remove the ``` lines of Markdown from around the text';
  if (line.startsWith('{') && text.startsWith('{') && text.startsWith('}\n{', offset - 2)) {
    return 'a second JSON document starts here; join them into a list with jq -s';
  }
  return undefined;
}

/** A tab or a no-break space where YAML wants a plain one can turn a line into text, and fail only some lines on. */
function slipBefore(text: string, offset: number): Fault | undefined {
  if (/^\s*[{[]/.test(text)) return undefined;
  const slip = /^ *(\t)[ \t]*[^\s#]|^[ -]*[\w./][\w./-]*:\u00a0/m.exec(text.slice(0, offset));
  if (slip === null) return undefined;
  return [slip.index, slip[1] ? 'this line is indented with a tab; use spaces' : NO_BREAK_SPACE];
}

function errorsOf(document: Document.Parsed, { secret = false }: ReadOptions): Fault[] {
  // An unknown tag is only a warning to the parser, but `selector: !gpu` would then silently be an empty string.
  const errors = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  return errors.map((error) => [error.pos[0], causeOf(error, secret)]);
}

function causeOf({ code, message }: YAMLError, secret: boolean): string {
  if (code === 'TAG_RESOLVE_FAILED') return 'unknown YAML tag; quote a value that starts with !';
  if (code === 'BAD_DQ_ESCAPE')
    return 'unknown escape between double quotes; use single quotes, or double the backslash';
  // A few of the parser's messages end in the text that it met.
  const quotesInput = ['UNEXPECTED_TOKEN', 'BAD_SCALAR_START', 'BAD_DIRECTIVE', 'RESOURCE_EXHAUSTION'].includes(code);
  return `not valid YAML: ${secret && quotesInput ? 'unexpected text' : message.slice(0, 160)}`;
}

function keepNumbersAsText(document: Document): void {
  visit(document, {
    // A kubeconfig's extensions are some other program's data, and reach it as they are.
    Pair: (_key, { key }) => (isScalar(key) && key.value === 'extension' ? visit.SKIP : undefined),
    Scalar(_key, scalar) {
      if (typeof scalar.value === 'number') scalar.value = scalar.source;
    },
  });
}
