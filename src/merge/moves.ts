/**
 * A client that moves an item to another list, such as a container to `initContainers`, is seen to delete one item and to
 * add another. The unknown fields stay behind, because they may mean something else in the new place, and a finding says so.
 */

import { isObject, type Json } from '../api/json.ts';
import { canonicalField } from './canonicalize.ts';
import type { Finding } from './findings.ts';
import { groupBy } from './group-by.ts';
import { fieldsOf, identityOf, nameOf } from './item.ts';
import { elementOf, hasItemsWithFields, type Knowledge, knowledgeAt } from './knowledge.ts';
import { pathOf, type Trail, valueAtPath } from './path.ts';
import { valuesAtStake } from './project.ts';
import { isContainer } from './provenance.ts';

/** What a write adds and deletes, noted while it is restored. */
export interface Turnover {
  /** The list items that match no stored one. */
  readonly added: { readonly value: Json; readonly list: Knowledge }[];
  /** The stored values that are gone, and of which nothing has been said. `list` is set for a list's item. */
  readonly deleted: Part[];
}

interface Part {
  readonly value: Json;
  readonly knowledge: Knowledge;
  readonly list?: Knowledge;
  readonly at: Trail;
}

const MOVED = 'the write deletes its list item and adds one like it to another list';

export function findingsForMoves({ added, deleted }: Turnover): Finding[] {
  if (added.length === 0 || deleted.length === 0) return [];
  // Lists of one Go type have the same knowledge of their items.
  const byType = groupBy(added, ({ list }) => [elementOf(list)]);
  const labelled = new Map(
    [...byType].map(([type, items]) => [type, new Map(items.map(({ value, list }) => [labelOf(value, list), value]))]),
  );

  function search({ value, knowledge, list, at }: Part): Finding[] {
    const arrived = list && labelled.get(knowledge)?.get(labelOf(value, list));
    if (arrived !== undefined) {
      const depth = pathOf(at).length;
      return valuesAtStake(value, knowledge, at)
        .filter(([path]) => valueAtPath(arrived, path.slice(depth)) === undefined)
        .map(([path]) => ({ is: 'dropped', path, because: MOVED }));
    }
    if (Array.isArray(value) && hasItemsWithFields(knowledge)) {
      const element = elementOf(knowledge);
      return value.flatMap((item, step) =>
        search({ value: item, knowledge: element, list: knowledge, at: { parent: at, step } }),
      );
    }
    return Object.entries(isObject(value) ? value : {}).flatMap(([step, child]) => {
      const inner = knowledgeAt(knowledge, [step]);
      const below = { parent: at, step, isMapKey: knowledge.known.is === 'map' };
      return inner === undefined ? [] : search({ value: child, knowledge: inner, at: below });
    });
  }
  return deleted.flatMap(search);
}

/** An item's name, or else its plain values. Items nest, so to go deeper would not take linear time. */
function labelOf(value: Json, list: Knowledge): string {
  const item = { ...identityOf(list), value, index: 0 };
  const fields = fieldsOf(item);
  const plainValues = (): [string, Json | undefined][] =>
    Object.keys(fields)
      .filter((key) => !isContainer(fields[key]))
      .sort()
      .map((key) => [key, canonicalField(fields, key, item.knowledge)]);
  return nameOf(item) ?? JSON.stringify(Object.fromEntries(plainValues()));
}
