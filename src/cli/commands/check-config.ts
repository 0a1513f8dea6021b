import { type Configuration, readConfiguration } from '../../config/configuration.ts';
import { counted, printReport } from './print-report.ts';

/** Prints every problem in a configuration file, or what the file sets if it has none. */
export function checkConfig(file: string): Promise<number> {
  return printReport(async () => [`${file} is valid: ${summaryOf(await readConfiguration(file))}`]);
}

function summaryOf({ clientRules, annotations, registrationTaints, daemonSetNodeSelector }: Configuration): string {
  const customTypes = clientRules.reduce((sum, rule) => sum + (rule.customTypes?.size ?? 0), 0);
  return [
    counted(clientRules.length, 'client rule'),
    counted(customTypes, 'custom resource version'),
    counted(annotations.length, 'annotation group'),
    counted(registrationTaints.length, 'taint rule'),
    `daemonSetNodeSelector ${daemonSetNodeSelector ? 'on' : 'off'}`,
  ].join(', ');
}
