import type { ClientDirectory } from '../client/client.ts';
import type { AnnotationGroup } from '../shims/annotations/group.ts';
import type { NodeSelectorPolicy, RegistrationTaints } from '../shims/placement/policy.ts';

/** The user's configuration, checked and compiled. A reload makes a new one. */
export interface Settings {
  /** The user's rules, then the built-in ones, then `--assume-client-version`. */
  readonly clients: ClientDirectory;
  /** The user's groups, to go with the built-in ones. */
  readonly annotations: readonly AnnotationGroup[];
  readonly registrationTaints: readonly RegistrationTaints[];
  /** None unless it is enabled. */
  readonly daemonSetNodeSelector: NodeSelectorPolicy | undefined;
}
