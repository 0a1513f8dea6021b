import { annotationSync } from '../rules/annotations/sync.ts';
import { daemonSetNodeSelector, type NamespaceSelectors } from '../rules/placement/daemon-sets.ts';
import { registrationTaints } from '../rules/placement/registration.ts';
import type { Rule } from '../rules/rule.ts';
import { annotationFields } from '../rules/spellings/fields.ts';
import { singularAndPlural } from '../rules/spellings/plural.ts';
import { hideManagedFields } from '../rules/views/managed-fields.ts';
import { selfLink } from '../rules/views/self-link.ts';
import { hideUnknownFields } from '../rules/views/unknown-fields.ts';
import type { Settings } from './settings.ts';

/** Every rule, in the order in which both halves run. Hiding comes last, as the other views read what it hides. */
export function rulebook(settings: Settings, retiredReferences: Rule, selectors: NamespaceSelectors): readonly Rule[] {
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
