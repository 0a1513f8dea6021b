import type { Release } from '../api/release.ts';
import type { StructType } from '../schema/types.ts';
import { matchBuiltIn } from './built-in.ts';
import type { Client, ClientDirectory } from './client.ts';
import { productOf } from './user-agent.ts';

/** One of the user's `clients` rules. What it leaves undefined is taken from the built-in rules. */
export interface ClientRule {
  readonly name: string;
  readonly userAgent?: RegExp | undefined;
  readonly user?: string | undefined;
  readonly release?: Release | undefined;
  readonly passThrough?: boolean | undefined;
  readonly untypedPut?: boolean | undefined;
  readonly unreadable?: Client['unreadable'] | undefined;
  readonly hideUnknownFields?: boolean | undefined;
  readonly fillRequiredFields?: boolean | undefined;
  readonly retiredApis?: boolean | undefined;
  readonly customTypes?: Client['customTypes'] | undefined;
}

/** Everything that one User-Agent can turn out to be. */
interface Candidates {
  readonly byUser: ReadonlyMap<string, Client>;
  readonly otherwise: Client;
}

/** Callers choose their User-Agent, so the cache is bounded in both the number and the length of its keys. */
const CACHED_AGENTS = 1024;
const LONGEST_CACHED_AGENT = 512;

const NO_CUSTOM_TYPES: ReadonlyMap<string, StructType> = new Map();

/**
 * Each property of a client comes from the first of these that states it: the first of `rules` that matches, the first
 * built-in rule that matches, and `assumedRelease`. A client that is passed through has no release. `retiredApis` holds for
 * every client whose rule neither states it nor passes the client through.
 */
export function createClientDirectory(
  rules: readonly ClientRule[],
  assumedRelease?: Release,
  retiredApis = false,
): ClientDirectory {
  const cache = new Map<string, Candidates>();

  function findCandidates(userAgent: string): Candidates {
    const byUser = new Map<string, Client>();
    for (const rule of rules) {
      if (rule.userAgent?.test(userAgent) === false) continue;
      const client = describe(userAgent, rule, assumedRelease, retiredApis);
      if (rule.user === undefined) return { byUser, otherwise: client };
      if (!byUser.has(rule.user)) byUser.set(rule.user, client);
    }
    return { byUser, otherwise: describe(userAgent, undefined, assumedRelease, retiredApis) };
  }

  function candidatesFor(userAgent: string): Candidates {
    let candidates = cache.get(userAgent);
    if (candidates === undefined) {
      candidates = findCandidates(userAgent);
      if (cache.size >= CACHED_AGENTS) cache.clear();
      if (userAgent.length <= LONGEST_CACHED_AGENT) cache.set(userAgent, candidates);
    }
    return candidates;
  }

  return {
    dependsOnUser: (userAgent) => candidatesFor(userAgent).byUser.size > 0,
    identify(userAgent, user) {
      const { byUser, otherwise } = candidatesFor(userAgent);
      return (user === undefined ? undefined : byUser.get(user)) ?? otherwise;
    },
  };
}

function describe(
  userAgent: string,
  rule: ClientRule | undefined,
  assumedRelease: Release | undefined,
  retiredApis: boolean,
): Client {
  const builtIn = matchBuiltIn(userAgent);
  // A user who says what a client knows wants it restored, even where a built-in rule would leave it alone.
  const statesKnowledge = rule?.release !== undefined || rule?.customTypes !== undefined;
  const passThrough = rule?.passThrough ?? (!statesKnowledge && builtIn?.passThrough === true);
  const [release, source] = ((): [Release | undefined, string | undefined] => {
    if (passThrough) return [undefined, rule?.passThrough ? undefined : builtIn?.name];
    if (rule?.release !== undefined) return [rule.release, undefined];
    if (builtIn?.release !== undefined) return [builtIn.release, builtIn.name];
    return [assumedRelease, assumedRelease === undefined ? undefined : '--assume-client-version'];
  })();
  return {
    userAgent,
    name: productOf(userAgent),
    user: undefined,
    rule: [rule?.name, source].filter((name) => name !== undefined).join(' + ') || undefined,
    release,
    passThrough,
    untypedPut: rule?.untypedPut ?? builtIn?.untypedPut ?? false,
    unreadable: rule?.unreadable ?? 'refuse',
    hideUnknownFields: !passThrough && (rule?.hideUnknownFields ?? builtIn?.hideUnknownFields ?? false),
    retiredApis: rule?.retiredApis ?? (retiredApis && rule?.passThrough !== true),
    fillRequiredFields: !passThrough && (rule?.fillRequiredFields ?? builtIn?.fillRequiredFields ?? false),
    customTypes: (passThrough ? undefined : rule?.customTypes) ?? NO_CUSTOM_TYPES,
  };
}
