import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
  type YAMLError,
} from 'yaml';

import type { Json } from '../api/json.ts';
import { InputError, type Problem } from './input-error.ts';
import { displayName, readText } from './text.ts';

const NO_BREAK_SPACE = 'this line has a no-break space; replace it with a plain one';

export type Location = readonly (string | number)[];

/** A value from a file that can still say on which line each of its parts stood. */
export interface Source {
  readonly value: Json;
  /** A problem with the part at `location`, or with its nearest parent if there is no such part. */
  problem(location: Location, cause: string): Problem;
}

export interface ReadOptions {
  /** Numbers come out as the text that was written, so that `1.20` is not `1.2`. */
  readonly numbersAsText?: boolean;
  /** The file holds credentials, so no message may quote it. */
  readonly secret?: boolean;
}

/**
 * The one reader of what users write: YAML or JSON, in any encoding that `readText` takes. Returns the documents that
 * are not empty, and throws an InputError with every syntax error.
 */
export async function readDocuments(file: string, options: ReadOptions = {}): Promise<Source[]> {
  const lineCounter = new LineCounter();
  const text = withoutJsonComments(await readText(file));
  const documents = parseAllDocuments(text, {
    lineCounter,
    merge: true,
    prettyErrors: false,
    logLevel: 'error',
  });
  const problemAt = (offset: number, cause: string): Problem => ({
    file: displayName(file),
    line: lineCounter.linePos(offset).line,
    cause,
  });

  const problems: Problem[] = [];
  const sources: Source[] = [];
  for (const document of documents) {
    const faults = faultsOf(document, options).map(([offset, cause]) =>
      problemAt(...(slipBefore(text, offset) ?? [offset, slipAt(text, offset) ?? cause])),
    );
    // One slip sets off several errors on its line, and the first is the one that names it.
    problems.push(...faults.filter((fault, i) => fault.line !== faults[i - 1]?.line));
    if (faults.length > 0) continue;
    if (options.numbersAsText) keepNumbersAsText(document);
    try {
      const value = document.toJS({ maxAliasCount: 10_000 }) as Json;
      if (value !== null) sources.push({ value, problem: (at, cause) => problemAt(offsetOf(document, at), cause) });
    } catch {
      problems.push(problemAt(document.range[0], 'its aliases expand too far, or << merges what is not a mapping'));
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  return sources;
}

/** The part of a source at `location`, whose value the caller has already found. */
export function partOf(source: Source, location: Location, value: Json): Source {
  return { value, problem: (at, cause) => source.problem([...location, ...at], cause) };
}

/** Editors allow `//` and block comments in JSON. They become spaces, so that every line keeps its number. */
function withoutJsonComments(text: string): string {
  if (!/^\s*(?:[{[]|\/[/*])/.test(text)) return text;
  const stringOrComment = /"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?<=^|[\s,])(\/\/.*|\/\*[^]*?\*\/)/g;
  return text.replace(stringOrComment, (match, comment?: string) => comment?.replace(/./g, ' ') ?? match);
}

/** What pasting leaves on a line. The parser would name only its effect. */
function slipAt(text: string, offset: number): string | undefined {
  const [line = ''] = text.slice(text.lastIndexOf('\n', offset - 1) + 1).split('\n', 1);
  if (line.includes('\u00a0')) return NO_BREAK_SPACE;
  if (line.startsWith('```')) return 'remove the ``` lines of Markdown from around the text';
  return undefined;
}

/** A tab or a no-break space where YAML wants a plain one can turn a line into text, and fail only some lines on. */
function slipBefore(text: string, offset: number): [offset: number, cause: string] | undefined {
  if (/^\s*[{[]/.test(text)) return undefined;
  const slip = /^ *(\t)[ \t]*[^\s#]|^[ -]*[\w./-]+:\u00a0/m.exec(text.slice(0, offset));
  if (slip === null) return undefined;
  return [slip.index, slip[1] ? 'this line is indented with a tab; use spaces' : NO_BREAK_SPACE];
}

function faultsOf(document: Document.Parsed, { secret = false }: ReadOptions): [offset: number, cause: string][] {
  // An unknown tag is only a warning to the parser, but `selector: !gpu` would then silently be an empty string.
  const errors = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  if (errors.length > 0) return errors.map((error) => [error.pos[0], causeOf(error, secret)]);
  const faults: [number, string][] = [];
  visit(document, {
    Pair(_key, { key }) {
      // No-break spaces are no indentation to YAML, so the key would silently move to another level.
      if (isScalar(key) && key.source?.startsWith('\u00a0')) faults.push([key.range?.[0] ?? 0, 'bad indentation']);
    },
    Alias(_key, alias, parents) {
      const target = alias.resolve(document);
      const offset = alias.range?.[0] ?? 0;
      if (target === undefined) faults.push([offset, 'this alias has no anchor; quote a value that starts with *']);
      else if (parents.includes(target)) faults.push([offset, 'this alias is inside its own anchor']);
    },
  });
  return faults;
}

function causeOf({ code, message }: YAMLError, secret: boolean): string {
  if (code === 'DUPLICATE_KEY') return 'this key is given twice';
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

function offsetOf(document: Document.Parsed, location: Location): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range[0] ?? 0;
  for (const step of location) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair?.key ?? node;
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
  }
  return offset;
}
