/** Using a running control plane, from the process that started it or from any other. */
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { followAuditLog } from './audit.ts';
import type { AuditEvent } from './audit.ts';
import { issueCertificate } from './certificates.ts';
import type { KeyPair } from './certificates.ts';
import { Client } from './client.ts';
import type { RequestOptions } from './client.ts';
import { eventually } from './wait.ts';

export interface PolicyRule {
  verbs: string[];
  resources: string[];
  /** The core group by default. */
  apiGroups?: string[];
  resourceNames?: string[];
}

export interface User {
  name: string;
  token: string;
}

/** Every key that is given must match. */
export interface AuditFilter {
  resource?: string;
  namespace?: string;
  name?: string;
  user?: string;
  userAgent?: string;
}

/** What `cluster.json` in a control plane's folder holds. */
export interface ClusterRecord {
  url: string;
  version: string;
  adminToken: string;
}

export type ClusterFile =
  | 'cluster.json'
  | 'admin.kubeconfig'
  | 'audit.log'
  | `${'ca' | 'server' | 'front-proxy-ca' | 'front-proxy'}.${'crt' | 'key'}`;

const RBAC = 'rbac.authorization.k8s.io';

/** A name that is valid for any kind, and that nobody else who shares the server has. */
export function uniqueName(prefix = 'test'): string {
  return `${prefix}-${randomBytes(4).toString('hex')}`;
}

export class Cluster {
  readonly directory: string;
  readonly url: string;
  readonly version: string;
  /** Signs the serving certificate and the clients' certificates. */
  readonly ca: string;
  /** `admin`, in `system:masters`. */
  readonly adminUser: User;
  /** Talks straight to the server, as `adminUser`. */
  readonly admin: Client;
  readonly #auditEvents: () => Promise<readonly AuditEvent[]>;

  constructor(directory: string) {
    this.directory = directory;
    const record = JSON.parse(this.#read('cluster.json')) as ClusterRecord;
    this.url = record.url;
    this.version = record.version;
    this.ca = this.#read('ca.crt');
    this.adminUser = { name: 'admin', token: record.adminToken };
    this.admin = this.client(this.adminUser);
    this.#auditEvents = followAuditLog(this.file('audit.log'));
  }

  file(name: ClusterFile): string {
    return join(this.directory, name);
  }

  /** Talks straight to the server: anonymously, unless `options` has credentials. */
  client(options?: RequestOptions): Client {
    return new Client(this, options);
  }

  certificate(name: string, groups: readonly string[] = []): Promise<KeyPair> {
    return issueCertificate({ cert: this.ca, key: this.#read('ca.key') }, { name, groups });
  }

  /** Creates a namespace and gives its name. */
  async namespace(metadata: object = {}): Promise<string> {
    const name = uniqueName();
    await this.admin.create('/api/v1/namespaces', { metadata: { ...metadata, name } });
    return name;
  }

  /** A new service account with exactly these rights, in every namespace. */
  async user(rules: readonly PolicyRule[], account: string = uniqueName('user')): Promise<User> {
    const accounts = '/api/v1/namespaces/default/serviceaccounts';
    await this.admin.create(accounts, { metadata: { name: account } });
    const { status } = await this.admin.create(`${accounts}/${account}/token`, { spec: { expirationSeconds: 86_400 } });
    const user = { name: `system:serviceaccount:default:${account}`, token: status.token };
    await this.grant(user.name, rules);
    await eventually('the token works', async () => (await this.client(user).get('/version')).status === 200);
    return user;
  }

  /** Gives a user more rights, and returns when they are in force. */
  async grant(user: string, rules: readonly PolicyRule[]): Promise<void> {
    const name = uniqueName('role');
    // The role is in force as a whole, so one right that nothing else grants shows when.
    const marker = { verbs: ['get'], apiGroups: [''], resources: [name] };
    await this.admin.create(`/apis/${RBAC}/v1/clusterroles`, {
      metadata: { name },
      rules: [...rules.map((rule) => ({ apiGroups: [''], ...rule })), marker],
    });
    await this.admin.create(`/apis/${RBAC}/v1/clusterrolebindings`, {
      metadata: { name },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
      subjects: [{ apiGroup: RBAC, kind: 'User', name: user }],
    });
    await eventually(`the role of ${user} is in force`, async () => {
      const review = await this.admin.create('/apis/authorization.k8s.io/v1/subjectaccessreviews', {
        spec: { user, resourceAttributes: { verb: 'get', resource: name } },
      });
      return review.status.allowed;
    });
  }

  /** The requests that the server has answered since this object was made, oldest first. */
  async audit(filter: AuditFilter): Promise<AuditEvent[]> {
    // An event is logged as its answer goes out. Waiting for a later request's event gives the earlier ones time to land.
    const marker = `/version?marker=${uniqueName()}`;
    await this.admin.get(marker);
    const events = await eventually('the audit log has caught up', async () => {
      const all = await this.#auditEvents();
      return all.findLast((event) => event.requestURI === marker) && all;
    });
    return events.filter((event) => {
      const facts = { ...event.objectRef, user: event.user.username, userAgent: event.userAgent };
      return Object.entries(filter).every(([key, value]) => facts[key as keyof AuditFilter] === value);
    });
  }

  #read(name: ClusterFile): string {
    return readFileSync(this.file(name), 'utf8');
  }
}
