import type { LabelSelector } from './selector.ts';
import type { Taint } from './taint.ts';

/** Taints for the nodes that match both conditions, where given. */
export interface RegistrationTaints {
  readonly nodeName?: RegExp | undefined;
  readonly selector?: LabelSelector | undefined;
  readonly taints: readonly Taint[];
}

/** Labels that a node must have. An empty one restricts nothing. */
export type NodeSelector = Readonly<Record<string, string>>;

/** The selectors for namespaces that have no annotation of their own. */
export interface NodeSelectorPolicy {
  readonly default: NodeSelector;
  readonly namespaces: ReadonlyMap<string, NodeSelector>;
}
