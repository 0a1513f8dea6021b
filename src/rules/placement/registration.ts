import { type JsonObject, listAt, objectAt, stringAt, withValue } from '../../api/json.ts';
import type { Rule, WriteHalf } from '../rule.ts';
import type { RegistrationTaints } from './policy.ts';
import { selects } from './selector.ts';

/**
 * Adds taints to the request that creates a Node, and to no other, so one that is removed later stays removed. A node
 * can hold one taint for each key and effect: its own wins, then the first rule's.
 */
export function registrationTaints(rules: readonly RegistrationTaints[]): Rule {
  const half: WriteHalf = { concerns: () => true, apply: ({ intended }) => tainted(intended, rules) };
  return {
    name: 'registration-taints',
    write: ({ request, kind }) => (rules.length > 0 && kind === 'Node' && request.verb === 'create' ? half : undefined),
  };
}

function tainted(node: JsonObject, rules: readonly RegistrationTaints[]): JsonObject {
  const name = stringAt(node, 'metadata', 'name') || (stringAt(node, 'metadata', 'generateName') ?? '');
  const labels = objectAt(node, 'metadata', 'labels');
  const wanted = rules
    .filter((rule) => (rule.nodeName?.test(name) ?? true) && selects(rule.selector ?? [], labels))
    .flatMap((rule) => rule.taints);

  const sent = listAt(node, 'spec', 'taints');
  const taints = [...sent];
  for (const taint of wanted) {
    const present = taints.some(
      (had) => stringAt(had, 'key') === taint.key && stringAt(had, 'effect') === taint.effect,
    );
    if (!present) taints.push(taint);
  }
  return taints.length === sent.length ? node : withValue(node, ['spec', 'taints'], taints);
}
