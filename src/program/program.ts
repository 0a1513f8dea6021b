import { formatRelease, type Release } from '../api/release.ts';
import { NEWEST_RELEASE } from '../schema/catalog.ts';
import type { Chunks } from './chunks.ts';
import { readBuildInfo } from './go/build-info.ts';
import { Excerpts } from './go/excerpts.ts';
import { describeModule, kubernetesModules, type ModuleRelease } from './go/modules.ts';
import { collectTags, LONGEST_TAG, matchTags, type TagMatch } from './go/struct-tags.ts';

/** What a file says of the Kubernetes release that it was built with. It is plain data, and can be stored as JSON. */
export type Program = Evidence & Verdict;

interface Evidence {
  /** `packed` is a compressed executable, in which nothing can be seen. */
  readonly kind: 'go' | 'packed' | 'other';
  readonly goVersion?: string | undefined;
  readonly mainModule?: string | undefined;
  readonly types?: TagMatch | undefined;
  /** The Kubernetes libraries in its build information. */
  readonly modules: readonly ModuleRelease[];
}

type Verdict =
  /** `doubt` is a remark for the user, where the evidence is not exact or disagrees. */
  | { readonly release: Release; readonly doubt?: string }
  /** `cause` follows the file's name, as in "manager: is not a Go program". */
  | { readonly release?: undefined; readonly cause: string };

/** Every Go program has this name in its table of functions, which stripping leaves. */
const GO_RUNTIME = Buffer.from('runtime.goexit');
const UPX = Buffer.from('UPX!');

/** The first bytes of ELF, of Mach-O for one architecture or several, and of PE. */
const EXECUTABLE = /^(7f454c46|c[ef]faedfe|cafebabe|4d5a)/;

export function isExecutable(head: Buffer): boolean {
  return EXECUTABLE.test(head.toString('hex', 0, 4));
}

/** Reads a program once, from start to end, and holds little of it. */
export async function readProgram(chunks: Chunks): Promise<Program> {
  const excerpts = new Excerpts();
  const tags = new Set<string>();
  let hasRuntime = false;
  let window = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const overlap = window.subarray(-2 * LONGEST_TAG);
    window = Buffer.concat([overlap, chunk]);
    excerpts.take(window, excerpts.size - overlap.length);
    collectTags(window, tags);
    hasRuntime ||= window.includes(GO_RUNTIME);
  }

  const head = excerpts.read(0, 1024);
  const info = readBuildInfo(excerpts);
  if (info === undefined && !(hasRuntime && isExecutable(head))) return notGo(head);
  const evidence = { types: matchTags(tags), modules: kubernetesModules(info?.modules ?? []) };
  return {
    kind: 'go',
    goVersion: info?.goVersion,
    mainModule: info?.modules[0]?.path,
    ...evidence,
    ...judge(evidence),
  };
}

function notGo(head: Buffer): Program {
  if (isExecutable(head) && head.includes(UPX)) {
    return { kind: 'packed', modules: [], cause: 'is compressed with UPX: unpack a copy with "upx -d"' };
  }
  const cause = head.toString('latin1', 0, 2) === '#!' ? 'is a script, not a Go program' : 'is not a Go program';
  return { kind: 'other', modules: [], cause };
}

/** The types decide, because they are what drops a field. Build information settles a tie, or stands in for them. */
function judge({ types, modules: [module] }: Pick<Evidence, 'types' | 'modules'>): Verdict {
  const [oldest, ...tied] = types?.releases ?? [];
  if (oldest === undefined) return judgeByModule(module);

  const stated = module?.estimated === false ? module.release : undefined;
  const fitsNewest = (tied.at(-1) ?? oldest) === NEWEST_RELEASE;
  if (stated !== undefined && (stated === oldest || tied.includes(stated) || (fitsNewest && stated > NEWEST_RELEASE))) {
    return { release: stated };
  }
  // Of a tie the oldest is taken: a release that is too old keeps a field too many, and one that is too new loses it.
  const doubts = [
    tied.length > 0 && `its types fit ${tied.map(formatRelease).join(' and ')} as well`,
    fitsNewest &&
      stated === undefined &&
      `or newer: this version knows no release after ${formatRelease(NEWEST_RELEASE)}`,
    stated !== undefined && `by its types; its build information says ${formatRelease(stated)}`,
  ].filter(Boolean);
  return { release: oldest, ...(doubts.length > 0 && { doubt: doubts.join('; ') }) };
}

function judgeByModule(module: ModuleRelease | undefined): Verdict {
  if (module === undefined) {
    return { cause: "is a Go program without Kubernetes' libraries" };
  }
  if (module.release === undefined) {
    return { cause: `has none of Kubernetes' API types, and ${describeModule(module.module)} names no release` };
  }
  const doubt = "estimated from a commit's date; on a release branch it would be older, so check the project's go.mod";
  return { release: module.release, ...(module.estimated && { doubt }) };
}
