import { messageOf } from '../api/status.ts';
import { customTypesOf } from '../schema/crd.ts';
import type { StructType } from '../schema/types.ts';
import { InputError, type Problem } from './input-error.ts';
import { readObjects } from './objects.ts';

/**
 * The types that the CustomResourceDefinitions in a file describe, by `group/version/plural`. Other objects are
 * skipped, so an operator's whole install manifest will do.
 */
export async function readCustomTypes(file: string): Promise<[string, StructType][]> {
  const definitions = (await readObjects(file)).filter(({ kind }) => kind === 'CustomResourceDefinition');
  if (definitions.length === 0) throw new InputError([{ file, cause: 'holds no CustomResourceDefinition' }]);
  const problems: Problem[] = [];
  const types = definitions.flatMap((definition) => {
    try {
      return [...customTypesOf(definition.value)];
    } catch (error) {
      problems.push(definition.problem(['spec'], messageOf(error)));
      return [];
    }
  });
  if (problems.length > 0) throw new InputError(problems);
  return types;
}
