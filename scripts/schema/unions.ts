/** Finds the fields of a struct that exclude each other. */
import type { GoField, GoType } from './go-source.ts';

/**
 * Unions that only the server's validation knows of, by struct name in any group. Their members are the struct's
 * pointers to other structs, unless they are listed.
 */
const UNMARKED_UNIONS = new Map<string, 'pointers' | readonly string[]>([
  ['VolumeSource', 'pointers'],
  ['PersistentVolumeSource', 'pointers'],
  ['VolumeProjection', 'pointers'],
  ['Handler', 'pointers'],
  ['ProbeHandler', 'pointers'],
  ['LifecycleHandler', 'pointers'],
  ['EnvVarSource', 'pointers'],
  ['EnvFromSource', 'pointers'],
  ['ContainerState', 'pointers'],
  ['DownwardAPIVolumeFile', 'pointers'],
  ['MetricSpec', 'pointers'],
  ['MetricStatus', 'pointers'],
  ['NodeConfigSource', 'pointers'],
  ['EnvVar', ['value', 'valueFrom']],
  ['IngressBackend', ['service', 'serviceName', 'resource']],
  ['ServiceBackendPort', ['name', 'number']],
  ['WebhookClientConfig', ['url', 'service']],
  ['VolumeAttachmentSource', ['persistentVolumeName', 'inlineVolumeSpec']],
  ['VolumeMount', ['subPath', 'subPathExpr']],
  ['PodDisruptionBudgetSpec', ['minAvailable', 'maxUnavailable']],
  ['PodFailurePolicyRule', ['onExitCodes', 'onPodConditions']],
  ['PodResourceClaim', ['resourceClaimName', 'resourceClaimTemplateName']],
  ['ClaimSource', ['resourceClaimName', 'resourceClaimTemplateName']],
  ['ParamRef', ['name', 'selector']],
]);

export interface Candidate {
  readonly field: GoField;
  readonly jsonName: string;
  /** As the schema writes it. */
  readonly type: string;
}

/** The name of the union that a field belongs to. A discriminator is no member. */
export function unionOf(structName: string, struct: GoType, { field, jsonName, type }: Candidate): string | undefined {
  if (field.markers.some((marker) => marker.startsWith('unionDiscriminator'))) return undefined;
  for (const marker of field.markers) {
    const named = /^(?:oneOf|zeroOrOneOf)=(\w+)/.exec(marker)?.[1];
    if (named !== undefined) return named;
  }
  const member = field.markers.find((marker) => /^(?:unionMember|zeroOrOneOfMember)\b/.test(marker));
  if (member !== undefined) return /union: *"(\w+)"/.exec(member)?.[1] ?? structName;
  if (struct.markers.includes('union')) return type.startsWith('*') ? structName : undefined;

  const members = UNMARKED_UNIONS.get(structName);
  const belongs = members === 'pointers' ? /^\*.+\./.test(type) : members?.includes(jsonName);
  return belongs ? structName : undefined;
}
