import type { Json } from '../api/json.ts';
import { parseJson, stringifyJson } from './json.ts';
import { ValueCounter } from './limits.ts';
import { jsonToYaml, yamlToJson } from './yaml/convert.ts';

/** Up to this size, converting on the main thread holds other requests up for less than starting a thread would cost. */
export const MAX_INLINE_YAML_BYTES = 32 * 1024;

/**
 * Reads the first document as kube-apiserver does: YAML 1.1, so `yes` is true and `010` is 8. Throws a 400 or a 413.
 * It blocks for as long as it takes, so a server calls `readYaml`.
 */
export function parseYaml(source: Buffer, counter = new ValueCounter()): Json {
  return parseJson(yamlToJson(source.toString(), counter.limit), counter);
}

/** Block-style YAML that both 1.1 and 1.2 read as `value`. A server calls `writeYaml`. */
export function stringifyYaml(value: Json): string {
  return jsonToYaml(stringifyJson(value));
}

/** `parseYaml`, with a large document converted off the main thread. */
export async function readYaml(source: Buffer, counter = new ValueCounter(), signal?: AbortSignal): Promise<Json> {
  if (source.length <= MAX_INLINE_YAML_BYTES) return parseYaml(source, counter);
  const { convertInThread } = await import('./yaml/thread.ts');
  const json = await convertInThread({ to: 'json', source: source.toString(), maxValues: counter.limit }, signal);
  return parseJson(json, counter);
}

/** `stringifyYaml`, with a large document converted off the main thread. */
export async function writeYaml(value: Json, signal?: AbortSignal): Promise<string> {
  const json = stringifyJson(value);
  if (json.length <= MAX_INLINE_YAML_BYTES) return jsonToYaml(json);
  const { convertInThread } = await import('./yaml/thread.ts');
  return convertInThread({ to: 'yaml', source: json }, signal);
}
