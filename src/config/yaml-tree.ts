/** One walk over a parsed YAML document, which finds what the parser lets through and notes where each part stands. */
import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Scalar,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';

import { MAX_FILE_DEPTH } from './yaml-stream.ts';

export type Fault = [offset: number, cause: string];

export const REPEATED_KEY = 'this key is given twice';

/** Where a value stands in the text, and where its parts do. The parser's own tree takes ten times the memory. */
export type Position = number | { readonly offset: number; readonly parts: ReadonlyMap<string, Position> };

/** What aliases may add to a document: values, and characters of text. */
const MAX_EXPANSION = { values: 400_000, characters: 32 * 1024 * 1024 };

/** A value with its aliases expanded. */
interface Measure {
  readonly values: number;
  readonly characters: number;
  readonly depth: number;
  readonly parts?: ReadonlyMap<string, Position>;
}

type Target = Scalar | YAMLMap | YAMLSeq;

const EMPTY: Measure = { values: 1, characters: 0, depth: 0 };

export function inspect(document: Document.Parsed): { faults: Fault[]; root: Position } {
  const walk = new Walk();
  const root = positionOf(document.contents, walk.visit(document.contents, 0));
  return { faults: walk.faults, root };
}

/** The offset of the part at `location`, or of its nearest parent if there is no such part. */
export function offsetAt(root: Position, location: readonly (string | number)[]): number {
  let position = root;
  for (const step of location) {
    const part = typeof position === 'number' ? undefined : position.parts.get(String(step));
    if (part === undefined) break;
    position = part;
  }
  return typeof position === 'number' ? position : position.offset;
}

function offsetOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0;
}

function positionOf(node: unknown, { parts }: Measure): Position {
  return parts?.size ? { offset: offsetOf(node), parts } : offsetOf(node);
}

class Walk {
  readonly faults: Fault[] = [];
  /** An anchor has no measure while the walk is still inside it. */
  readonly #anchors = new Map<string, { target: Target; measure?: Measure }>();
  readonly #expansion = { values: 0, characters: 0 };

  visit(node: unknown, depth: number): Measure {
    if (isAlias(node)) return this.#alias(node, depth);
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return EMPTY;
    const anchor: { target: Target; measure?: Measure } = { target: node };
    if (node.anchor) this.#anchors.set(node.anchor, anchor);
    anchor.measure = isScalar(node)
      ? { values: 1, characters: node.source?.length ?? 0, depth: 0 }
      : this.#collection(node, depth + 1);
    return anchor.measure;
  }

  #collection(node: YAMLMap | YAMLSeq, depth: number): Measure {
    const total = { ...EMPTY, parts: new Map<string, Position>() };
    const add = (child: unknown): Measure => {
      const measure = this.visit(child, depth);
      total.values += measure.values;
      total.characters += measure.characters;
      total.depth = Math.max(total.depth, measure.depth + 1);
      return measure;
    };
    if (isSeq(node)) {
      for (const [i, item] of node.items.entries()) total.parts.set(String(i), positionOf(item, add(item)));
      return total;
    }
    const keys = new Set<unknown>();
    for (const { key, value } of node.items) {
      add(key);
      const position = positionOf(key, add(value));
      if (!isScalar(key)) continue;
      if (keys.has(key.value)) this.faults.push([offsetOf(key), REPEATED_KEY]);
      // No-break spaces are no indentation to YAML, so the key would silently move to another level.
      if (key.source?.startsWith('\u00a0')) this.faults.push([offsetOf(key), 'bad indentation']);
      keys.add(key.value);
      total.parts.set(String(key.value), position);
    }
    return total;
  }

  #alias(alias: Alias, depth: number): Measure {
    const { target, measure } = this.#anchors.get(alias.source) ?? {};
    const refuse = (cause: string): Measure => {
      this.faults.push([offsetOf(alias), cause]);
      return EMPTY;
    };
    if (target === undefined) return refuse('this alias has no anchor; quote a value that starts with *');
    if (measure === undefined) return refuse('this alias is inside its own anchor');
    if (depth + measure.depth > MAX_FILE_DEPTH)
      return refuse(`this alias nests more than ${MAX_FILE_DEPTH} levels deep`);
    for (const unit of ['values', 'characters'] as const) {
      const wasWithin = this.#expansion[unit] <= MAX_EXPANSION[unit];
      if ((this.#expansion[unit] += measure[unit]) <= MAX_EXPANSION[unit]) continue;
      return wasWithin ? refuse(`its aliases expand too far, to more than ${MAX_EXPANSION[unit]} ${unit}`) : EMPTY;
    }
    // The library would search the whole document again for each alias.
    alias.resolve = () => target;
    return measure;
  }
}
