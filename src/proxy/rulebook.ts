import { annotationSync } from '../shims/annotations/sync.ts';
import { daemonSetNodeSelector, type NamespaceSelectors } from '../shims/placement/daemon-sets.ts';
import { registrationTaints } from '../shims/placement/registration.ts';
import type { Shim } from '../shims/shim.ts';
import { annotationFields } from '../shims/spellings/fields.ts';
import { singularAndPlural } from '../shims/spellings/plural.ts';
import { hideManagedFields } from '../shims/views/managed-fields.ts';
import { selfLink } from '../shims/views/self-link.ts';
import { hideUnknownFields } from '../shims/views/unknown-fields.ts';
import type { Settings } from './settings.ts';

/** Every rule, in the order in which both halves run. Hiding comes last, as the other views read what it hides. */
export function rulebook(settings: Settings, retiredReferences: Shim, selectors: NamespaceSelectors): readonly Shim[] {
  return [
    annotationFields,
    singularAndPlural,
    annotationSync(settings.annotations),
    retiredReferences,
    registrationTaints(settings.registrationTaints),
    daemonSetNodeSelector(selectors),
    selfLink,
    hideManagedFields,
    hideUnknownFields,
  ];
}
