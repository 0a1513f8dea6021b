import type { ClientReport, ClientsReport, FieldReport } from '../../report/clients-report.ts';
import { counted } from '../commands/print-report.ts';

/**
 * What `run` says on exit: nothing if the command went through the proxy and no field was at stake. `updaters` are the
 * User-Agents that sent a PUT or a PATCH.
 */
export function summaryOf({ observe, clients }: ClientsReport, updaters: ReadonlySet<string>): string[] {
  if (clients.length === 0) {
    return [
      'kube-skew-proxy: the command sent no request through the proxy. If it called the cluster, it ignored KUBECONFIG.',
    ];
  }
  return clients.flatMap((client) => [
    ...listed(client, client.fields, observe ? 'did not protect (--observe)' : 'kept'),
    ...listed(client, client.guessed, 'kept, on a guessed list item,'),
    ...listed(client, client.dropped, 'dropped'),
    ...client.unchecked.map(
      ({ resource, count }) =>
        `kube-skew-proxy: could not check ${counted(count, 'write')} to ${resource} by ${nameOf(client)}.`,
    ),
    ...(client.unlistedFields > 0 ? [`  and ${client.unlistedFields} more`] : []),
    ...(client.rule === null && updaters.has(client.userAgent)
      ? [
          `kube-skew-proxy: ${nameOf(client)} updated objects, but its release is unknown, so it may have erased fields. Give --client-binary or --assume-client-version.`,
        ]
      : []),
  ]);
}

function listed(client: ClientReport, fields: readonly FieldReport[], fate: string): string[] {
  if (fields.length === 0) return [];
  return [
    `kube-skew-proxy: ${fate} ${counted(fields.length, 'field')} that ${nameOf(client)} does not know:`,
    ...fields.map(({ resource, path, count }) => `  ${resource} ${path} (${counted(count, 'write')})`),
  ];
}

function nameOf({ name, release }: ClientReport): string {
  return `${name || 'a client with no User-Agent'}${release === null ? '' : ` (Kubernetes ${release})`}`;
}
