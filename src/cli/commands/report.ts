import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';

import { messageOf } from '../../api/status.ts';
import { printable } from '../../config/input-error.ts';
import { parsePlainAddress, urlOf } from '../../server/address.ts';
import type { ClientReport, ClientsReport } from '../../report/clients-report.ts';
import type { CommandLine } from '../flags.ts';

/** Prints the `/clients` of a running proxy. */
export async function report(line: CommandLine<'admin-listen' | 'json'>): Promise<number> {
  const asJson = line.isOn('json');
  line.finish();
  const address = (line.argument ?? line.text('admin-listen') ?? '').replace(/\/clients$/, '');
  const clients = await fetchClients(`${urlOf(parsePlainAddress(address))}/clients`);
  const lines = asJson ? JSON.stringify(clients, undefined, 2).split('\n').map(printable) : formatReport(clients);
  process.stdout.write(`${lines.join('\n')}\n`);
  return 0;
}

async function fetchClients(url: string): Promise<ClientsReport> {
  try {
    const [response] = (await once(get(url, { signal: AbortSignal.timeout(10_000) }), 'response')) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode}`);
    const body = (await json(response)) as ClientsReport | null;
    if (!Array.isArray(body?.clients)) throw new Error('the answer is not a list of clients');
    return body;
  } catch (error) {
    throw new Error(`cannot read ${url}: ${messageOf(error)}. Is that the proxy's --admin-listen?`, { cause: error });
  }
}

/** The lines of the report. Callers chose much of its text, so none of it reaches the terminal as a control code. */
export function formatReport({ observe, clients, forgottenClients }: ClientsReport): string[] {
  if (clients.length === 0) return ['No client has called yet.'];
  const unlisted = clients.reduce((sum, client) => sum + client.unlistedFields, 0);
  const heading = observe ? 'Fields at risk (--observe is on, so they were not protected)' : 'Fields kept';
  return [
    ...table(
      ['CLIENT', 'RELEASE', 'RULE', 'REQUESTS', 'WRITES', 'REFUSED', 'USER-AGENT'],
      clients.map((client) => [
        client.name || '-',
        releaseOf(client),
        client.rule ?? 'unidentified',
        client.requests,
        Object.values(client.writes).reduce((sum, count) => sum + count, 0),
        client.writes.refused ?? 0,
        client.userAgent || '-',
      ]),
    ),
    ...(fieldTable(heading, clients, 'fields') ?? ['', `${heading}: none.`]),
    ...(fieldTable('Fields kept on a guessed list item', clients, 'guessed') ?? []),
    ...(fieldTable('Fields dropped with a warning', clients, 'dropped') ?? []),
    ...(unlisted + forgottenClients === 0
      ? []
      : ['', `Left out for want of room: ${forgottenClients} clients, ${unlisted} sightings of fields.`]),
  ];
}

function fieldTable(
  heading: string,
  clients: readonly ClientReport[],
  list: 'fields' | 'guessed' | 'dropped',
): string[] | undefined {
  const rows = clients.flatMap((client) =>
    // An earlier release of the proxy sends only `fields`.
    (client[list] ?? []).map(({ resource, path, count }) => [
      client.name || '-',
      releaseOf(client),
      resource,
      path,
      count,
    ]),
  );
  if (rows.length === 0) return undefined;
  return ['', `${heading}:`, ...table(['CLIENT', 'RELEASE', 'RESOURCE', 'FIELD', 'WRITES'], rows)];
}

function releaseOf({ release, old }: ClientReport): string {
  return release === null ? '-' : old ? `${release} (old)` : release;
}

function table(heading: string[], body: (string | number)[][]): string[] {
  const rows = [heading, ...body].map((row) => row.map((cell) => printable(String(cell))));
  const widths = heading.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}
