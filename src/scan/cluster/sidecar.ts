/** Whether a pod has the proxy already, and whether that does its job. */
import { type Json, type JsonObject, listAt, stringAt, valueAt } from '../../api/json.ts';
import { formatRelease, parseRelease, type Release } from '../../api/release.ts';
import { wordsOf } from '../../inject/containers.ts';
import { DEFAULT_PORT } from '../../inject/sidecar.ts';
import type { Protection } from '../subject.ts';

export interface Sidecar {
  readonly observes: boolean;
  readonly assumed: Release | undefined;
  readonly readsProgram: boolean;
  readonly hasConfig: boolean;
  readonly servesRetiredApis: boolean;
  /** It takes variables from a ConfigMap or a Secret, and any of them can be a flag. */
  readonly hasHiddenFlags: boolean;
  /** Its ports, by name and by number. */
  readonly ports: readonly string[];
}

/** The settings of the proxy's container. */
export function sidecarOf(container: JsonObject): Sidecar {
  const [words, env] = [wordsOf(container), listAt(container, 'env')];
  const flag = (name: string, isSwitch = false): string | undefined => {
    const at = words.findLastIndex((word) => word === `--${name}` || word.startsWith(`--${name}=`));
    if (at >= 0) return words[at]!.slice(name.length + 3) || (isSwitch ? 'true' : words[at + 1]);
    const variable = `KUBE_SKEW_PROXY_${name.toUpperCase().replaceAll('-', '_')}`;
    return stringAt(
      env.findLast((each) => stringAt(each, 'name') === variable),
      'value',
    );
  };
  const isOn = (name: string): boolean => /^(true|1)$/i.test(flag(name, true) ?? '');
  const listened = flag('listen')?.split(':').at(-1) ?? String(DEFAULT_PORT);
  const port = listAt(container, 'ports').find((each) => valueAt(each, 'containerPort') === Number(listened));
  const isIndirect = (each: Json): boolean =>
    stringAt(each, 'name')?.startsWith('KUBE_SKEW_PROXY_') === true && valueAt(each, 'valueFrom') !== undefined;
  return {
    observes: isOn('observe'),
    assumed: parseRelease(flag('assume-client-version') ?? ''),
    readsProgram: flag('client-binary') !== undefined,
    hasConfig: flag('config') !== undefined,
    servesRetiredApis: isOn('serve-retired-apis'),
    hasHiddenFlags: listAt(container, 'envFrom').length > 0 || env.some(isIndirect),
    ports: [listened, stringAt(port, 'name') ?? listened],
  };
}

/** For a program that does go through `sidecar`. `namesItself` holds if a built-in rule knows its User-Agent. */
export function protectionBy(sidecar: Sidecar, release: Release | undefined, namesItself: boolean): Protection {
  const { observes, assumed, readsProgram, hasConfig, servesRetiredApis, hasHiddenFlags } = sidecar;
  const unknown = { is: 'unknown', because: 'its settings are outside the pod' } as const;
  if (observes) return { is: 'off', because: 'that only observes' };
  if (namesItself || readsProgram || (assumed !== undefined && assumed <= (release ?? assumed))) {
    return hasHiddenFlags ? unknown : { is: 'on', hasConfig, servesRetiredApis };
  }
  if (assumed !== undefined) return { is: 'off', because: `that takes it for ${formatRelease(assumed)}` };
  return hasConfig || hasHiddenFlags ? unknown : { is: 'off', because: 'that has not been told its release' };
}
