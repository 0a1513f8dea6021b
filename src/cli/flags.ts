import { parseArgs } from 'node:util';

export interface Flag {
  /** The placeholder of its value. A flag without one is a switch. */
  readonly value?: string;
  readonly repeatable?: true;
  readonly help: string;
  /** The value when none is given. */
  readonly default?: string;
  /** For the help, where the default is not one value. */
  readonly otherwise?: string;
}

export interface Command<Name extends string = string> {
  readonly summary: string;
  /** The placeholder of its argument: in brackets if that is optional, and with `...` if there may be several. */
  readonly argument?: string;
  readonly flags: Readonly<Record<Name, Flag>>;
}

export type Environment = Readonly<Record<string, string | undefined>>;

/** Everything that is wrong with a command line, one problem a line. */
export class UsageError extends Error {
  constructor(problems: readonly string[]) {
    super(problems.join('\n'));
    this.name = 'UsageError';
  }
}

export function variableOf(flag: string): string {
  return `KUBE_SKEW_PROXY_${flag.toUpperCase().replaceAll('-', '_')}`;
}

/**
 * A command's flags, from its arguments, else the environment, else their defaults. Problems are gathered until
 * `finish`, so that they are all reported at once. An unknown variable is no problem: Kubernetes sets
 * KUBE_SKEW_PROXY_PORT and others in every pod beside a Service of that name.
 */
export class CommandLine<Name extends string> {
  readonly arguments: readonly string[];
  readonly #flags: Readonly<Record<string, Flag>>;
  readonly #given = new Map<string, string[]>();
  readonly #environment: Environment;
  readonly #problems: string[] = [];

  constructor(command: Command<Name>, args: readonly string[], environment: Environment) {
    this.#flags = command.flags;
    this.#environment = environment;
    const positionals = this.#parse(args);
    const most = command.argument === undefined ? 0 : command.argument.includes('...') ? Infinity : 1;
    this.arguments = positionals.splice(0, most);
    if (this.argument === undefined && command.argument?.startsWith('[') === false) {
      this.problem(`${command.argument.replace(/^-- |\.+$/g, '')} is missing`);
    }
    for (const extra of positionals) this.problem(`unexpected argument ${JSON.stringify(extra)}`);
  }

  get argument(): string | undefined {
    return this.arguments[0];
  }

  text(name: Name): string | undefined {
    return this.#values(name).at(-1) ?? this.#flags[name]?.default;
  }

  /** `parse` throws an Error that names the cause. */
  parsed<T>(name: Name, parse: (text: string) => T): T | undefined {
    const text = this.text(name);
    return text === undefined ? undefined : this.#attempt(name, text, parse)[0];
  }

  all<T>(name: Name, parse: (text: string) => T): T[] {
    return this.#values(name).flatMap((text) => this.#attempt(name, text, parse));
  }

  choice<T extends string>(name: Name, choices: readonly T[]): T | undefined {
    return this.parsed(name, (text) => {
      const choice = choices.find((candidate) => candidate === text);
      if (choice === undefined) throw new Error(`${JSON.stringify(text)} is not one of ${choices.join(', ')}`);
      return choice;
    });
  }

  isOn(name: Name): boolean {
    const state = this.parsed(name, (text) => {
      if (!/^(true|false|1|0)$/i.test(text)) throw new Error(`${JSON.stringify(text)} is neither true nor false`);
      return /^(true|1)$/i.test(text);
    });
    return state ?? false;
  }

  problem(text: string): void {
    this.#problems.push(text);
  }

  /** Throws a UsageError if there was any problem. */
  finish(): void {
    if (this.#problems.length > 0) throw new UsageError([...new Set(this.#problems)]);
  }

  #values(name: string): string[] {
    // Commands share the code that reads their flags, and a variable must not set one that this command lacks.
    if (!Object.hasOwn(this.#flags, name)) return [];
    const variable = this.#environment[variableOf(name)]?.trim() ?? '';
    const fromEnvironment = this.#flags[name]?.repeatable ? variable.split(/[\s,]+/) : [variable];
    return (this.#given.get(name) ?? fromEnvironment).filter((text) => text !== '');
  }

  #attempt<T>(name: string, text: string, parse: (text: string) => T): T[] {
    try {
      return [parse(text)];
    } catch (error) {
      this.problem(`${this.#given.has(name) ? `--${name}` : variableOf(name)}: ${(error as Error).message}`);
      return [];
    }
  }

  #parse(args: readonly string[]): string[] {
    const options = Object.fromEntries(
      Object.entries(this.#flags).map(([name, { value }]) => [name, { type: value ? 'string' : 'boolean' } as const]),
    );
    const positionals: string[] = [];
    for (const token of parseArgs({ args: [...args], options, strict: false, tokens: true }).tokens) {
      if (token.kind === 'positional') positionals.push(token.value);
      if (token.kind !== 'option') continue;
      const flag = Object.hasOwn(this.#flags, token.name) ? this.#flags[token.name] : undefined;
      if (flag === undefined) {
        this.problem(`unknown flag ${token.rawName}`);
      } else if (flag.value && (token.value === undefined || (!token.inlineValue && token.value.startsWith('--')))) {
        this.problem(`${token.rawName} needs a value: ${flag.value}`);
      } else {
        this.#given.set(token.name, [...(this.#given.get(token.name) ?? []), token.value ?? 'true']);
      }
    }
    return positionals;
  }
}
