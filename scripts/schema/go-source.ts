/** Reads type declarations from gofmt-formatted Go, and field numbers from generated.proto. */

export interface GoField {
  /** None for an embedded struct. */
  readonly name: string | undefined;
  readonly type: string;
  readonly tags: ReadonlyMap<string, string>;
  /** The `+marker` comment lines above it, without the plus and any `k8s:` prefix. */
  readonly markers: readonly string[];
}

export interface GoType {
  /** What a struct holds, or the type that this one is another name for. */
  readonly body: readonly GoField[] | string;
  readonly markers: readonly string[];
  /** The import paths of its file, by local name. */
  readonly imports: ReadonlyMap<string, string>;
}

export interface GoPackage {
  readonly types: Map<string, GoType>;
  readonly constants: Map<string, string>;
  /** The structs that register.go adds to the scheme. */
  readonly registered: Set<string>;
  /** Field numbers by message and lower-case field name. */
  readonly messages: Map<string, Map<string, number>>;
}

export function emptyPackage(): GoPackage {
  return { types: new Map(), constants: new Map(), registered: new Set(), messages: new Map() };
}

/** Adds what one file declares to its package. */
export function readSource(into: GoPackage, fileName: string, text: string): void {
  if (fileName.endsWith('.proto')) return readMessages(into, text);
  if (fileName === 'register.go') {
    for (const [, name = ''] of text.matchAll(/&(\w+)\{\}/g)) into.registered.add(name);
  }
  for (const [, name = '', value = ''] of text.matchAll(/^(?:const |\t)(\w+)(?: +\w+)? += "([^"]*)"/gm)) {
    into.constants.set(name, value);
  }
  readTypes(into, text.replaceAll(/^\s*\/\*[^]*?\*\//gm, ''));
}

function readMessages(into: GoPackage, text: string): void {
  for (const [, name = '', body = ''] of text.matchAll(/^message (\w+) \{$([^]*?)^\}/gm)) {
    const fields = body.matchAll(/^ +(?:optional|repeated|required|map<).* (\w+) = (\d+)[ ;]/gm);
    into.messages.set(
      name,
      new Map([...fields].map(([, field = '', number]) => [field.toLowerCase(), Number(number)])),
    );
  }
}

function readTypes(into: GoPackage, text: string): void {
  const imports = importsOf(text);
  let markers: string[] = [];
  let fields: GoField[] | undefined;
  for (const line of text.split('\n')) {
    const code = line.trim();
    if (code.startsWith('//')) {
      const marker = /^\/\/\s*\+(?:k8s:(?:alpha|beta)\([^)]*\)=\+)?(?:k8s:)?(.+)/.exec(code)?.[1];
      if (marker !== undefined) markers.push(marker);
      continue;
    }
    // A type's markers can stand in a paragraph of their own; a field's cannot.
    if (code === '' && fields === undefined) continue;
    const [, name, body] = /^type (\w+) (?:= )?(struct ?\{\}?|\S+)/.exec(line) ?? [];
    if (name !== undefined && body !== undefined) {
      const struct: GoField[] | undefined = /^struct ?\{/.test(body) ? [] : undefined;
      into.types.set(name, { body: struct ?? body, markers, imports });
      fields = body.endsWith('{') ? struct : undefined;
    } else if (line.startsWith('}')) fields = undefined;
    else if (code !== '') fields?.push(fieldFrom(code, markers));
    markers = [];
  }
}

function fieldFrom(code: string, markers: readonly string[]): GoField {
  const [declaration = '', tags = ''] = code.split('`');
  const [first = '', second] = declaration
    .replace(/\/\/.*/, '')
    .trim()
    .split(/\s+/);
  return {
    name: second === undefined ? undefined : first,
    type: second ?? first,
    tags: new Map([...tags.matchAll(/(\w+):"([^"]*)"/g)].map(([, key = '', value = '']) => [key, value])),
    markers,
  };
}

function importsOf(text: string): Map<string, string> {
  const block = /^import (?:\([^)]*\)|.*)/gm;
  const entries = [...(text.match(block) ?? []).join('\n').matchAll(/(?:^import |\t)(?:(\w+) )?"([^"]+)"/gm)];
  return new Map(entries.map(([, alias, path = '']) => [alias ?? path.slice(path.lastIndexOf('/') + 1), path]));
}
