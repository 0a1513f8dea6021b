/** Whether a pod has the proxy already, and whether that does its job. */
import { type Json, listAt, stringAt, valueAt } from '../../api/json.ts';
import { formatRelease, parseRelease, type Release } from '../../api/release.ts';
import type { Protection } from '../subject.ts';
import { stringsAt } from './api.ts';

const NAME = 'kube-skew-proxy';

export interface Sidecar {
  readonly isWebhook: boolean;
  readonly observes: boolean;
  readonly assumed: Release | undefined;
  readonly readsProgram: boolean;
  /** Some of its settings are in a file or a ConfigMap. */
  readonly hasOtherSettings: boolean;
  /** Its ports, by name and by number. */
  readonly ports: readonly string[];
}

/** Nothing if the container is not the proxy. */
export function sidecarIn(container: Json): Sidecar | undefined {
  const repository = stringAt(container, 'image')?.replace(/@.*/, '').split('/').at(-1)?.split(':')[0];
  if (repository !== NAME && ![NAME, `${NAME}-prepare`].includes(stringAt(container, 'name') ?? '')) return undefined;
  const args = [...stringsAt(container, 'command'), ...stringsAt(container, 'args')];
  const flag = (name: string): string | undefined => {
    const at = args.findLastIndex((arg) => arg === `--${name}` || arg.startsWith(`--${name}=`));
    if (at < 0) return variable(container, `KUBE_SKEW_PROXY_${name.toUpperCase().replaceAll('-', '_')}`);
    return args[at]!.slice(name.length + 3) || (name === 'observe' ? 'true' : args[at + 1]);
  };
  const listened = flag('listen')?.split(':').at(-1) ?? '6553';
  const port = listAt(container, 'ports').find((each) => valueAt(each, 'containerPort') === Number(listened));
  const isIndirect = (each: Json): boolean =>
    stringAt(each, 'name')?.startsWith('KUBE_SKEW_PROXY_') === true && !stringAt(each, 'value');
  return {
    isWebhook: args.includes('webhook'),
    observes: /^(true|1)$/i.test(flag('observe') ?? ''),
    assumed: parseRelease(flag('assume-client-version') ?? ''),
    readsProgram: flag('client-binary') !== undefined,
    hasOtherSettings:
      flag('config') !== undefined ||
      listAt(container, 'envFrom').length > 0 ||
      listAt(container, 'env').some(isIndirect),
    ports: [listened, stringAt(port, 'name') ?? listened],
  };
}

export function callsLoopback(container: Json): boolean {
  return ['127.0.0.1', 'localhost', '::1'].includes(variable(container, 'KUBERNETES_SERVICE_HOST') ?? '');
}

/** For a program that does go through `sidecar`. `namesItself` holds if a built-in rule knows its User-Agent. */
export function protectionBy(sidecar: Sidecar, release: Release | undefined, namesItself: boolean): Protection {
  const { observes, assumed, readsProgram, hasOtherSettings } = sidecar;
  if (observes) return { is: 'off', because: 'that only observes' };
  if (namesItself || readsProgram || (assumed !== undefined && assumed <= (release ?? assumed))) return { is: 'on' };
  if (assumed !== undefined) return { is: 'off', because: `that takes it for ${formatRelease(assumed)}` };
  return hasOtherSettings
    ? { is: 'unknown', because: 'its settings are outside the pod' }
    : { is: 'off', because: 'that has not been told its release' };
}

function variable(container: Json, name: string): string | undefined {
  const entry = listAt(container, 'env').findLast((each) => stringAt(each, 'name') === name);
  return stringAt(entry, 'value');
}
