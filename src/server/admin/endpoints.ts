import { createServer, type IncomingMessage } from 'node:http';

import { splitTarget } from '../../api/request.ts';
import { StatusError } from '../../api/status.ts';
import { printableJson } from '../../log/printable.ts';
import { refuse } from '../../upstream/refusal.ts';
import type { ListenAddress, TcpAddress } from '../address.ts';
import { bind } from '../bind.ts';
import type { Observed } from './observed.ts';

const OK = { type: 'text/plain; charset=utf-8', body: 'ok\n' };

/** Serves the proxy's own health, metrics and clients until the process ends. Nothing here reaches the API server. */
export function serveAdmin(address: TcpAddress, observed: Observed): Promise<ListenAddress> {
  const server = createServer({ headersTimeout: 10_000, requestTimeout: 10_000 }, (request, response) => {
    answer(request, observed).then(
      ({ type, body }) =>
        response.writeHead(200, { 'content-type': type, 'x-content-type-options': 'nosniff' }).end(body),
      (error: unknown) => refuse(response, StatusError.from(error)),
    );
  });
  server.maxConnections = 256;
  return bind(server, address);
}

async function answer(
  { method, url = '' }: IncomingMessage,
  observed: Observed,
): Promise<{ type: string; body: string }> {
  if (method !== 'GET' && method !== 'HEAD') throw new StatusError(405, 'the admin endpoints take only GET');
  switch (splitTarget(url)[0]) {
    // A restart mends no outage of the API server, so liveness does not depend on it.
    case '/livez':
      return OK;
    case '/readyz':
      if (observed.stopping.aborted) throw new StatusError(503, 'shutting down');
      if (observed.upstream.notReady !== undefined) throw new StatusError(503, observed.upstream.notReady);
      return OK;
    case '/metrics':
      return (await import('./metrics.ts')).renderMetrics(observed);
    case '/clients':
      return { type: 'application/json', body: printableJson(observed.stats.report()) };
    default:
      throw new StatusError(404, 'the admin endpoints are /livez, /readyz, /metrics and /clients');
  }
}
