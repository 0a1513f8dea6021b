/** The body of `/clients`. Programs read it, so a key may be added and none may change. */

export interface ClientsReport {
  observe: boolean;
  clients: ClientReport[];
  /** How many entries made way for newer ones. */
  forgottenClients: number;
}

/** How a write that the proxy looked into ended. */
export type WriteOutcome = 'patch' | 'put' | 'create' | 'forwarded' | 'refused' | 'observed';

/** Each of its lists has the most frequent entry first. */
export interface ClientReport {
  userAgent: string;
  name: string;
  /** None for an unidentified client. */
  rule: string | null;
  release: string | null;
  /** Whether its release was older than the server's at its latest request. */
  old: boolean;
  firstSeen: string;
  lastSeen: string;
  requests: number;
  writes: Partial<Record<WriteOutcome, number>>;
  /** The fields that were kept for certain, or with `--observe` were at risk. */
  fields: FieldReport[];
  /** The fields that were kept on a list item which was matched by similarity. */
  guessed: FieldReport[];
  /** The fields that went although the client may not have meant that. */
  dropped: FieldReport[];
  /** The fields that it sent although its release did not have them. */
  unexpected: FieldReport[];
  /** The writes that were forwarded without a look at what they would erase. */
  unchecked: Seen[];
  retiredVersions: (Seen & { apiVersion: string })[];
  /** How often an entry of these lists was left out, for want of room. */
  unlistedFields: number;
}

export interface Seen {
  resource: string;
  /** A number of requests. */
  count: number;
  lastSeen: string;
}

export interface FieldReport extends Seen {
  path: string;
}
