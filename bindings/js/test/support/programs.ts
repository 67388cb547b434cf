// The C++ programs that tests and the benchmark talk to.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const bin = process.env.MIRRORBUS_BIN ?? "";
export const source = process.env.MIRRORBUS_SOURCE ?? "";
export const patience = { timeout: 30_000 };

/** A test's context is one. */
export interface Scope {
  after(cleanUp: () => unknown): void;
}

export async function eventually(what: string, ready: () => unknown): Promise<void> {
  const end = Date.now() + patience.timeout;
  while (!(await ready())) {
    if (Date.now() > end) throw new Error(`still waiting for ${what}`);
    await sleep(5);
  }
}

export function scratchFolder(scope: Scope): string {
  const folder = mkdtempSync(join(tmpdir(), "mirrorbus-"));
  scope.after(() => {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  });
  return folder;
}

export class Program {
  output = "";
  readonly child;
  readonly #ended;

  constructor(scope: Scope, path: string, args: string[], env = {}) {
    this.child = spawn(path, args, { env: { ...process.env, ...env } });
    this.#ended = once(this.child, "exit");
    for (const stream of [this.child.stdout, this.child.stderr])
      stream.on("data", (text) => (this.output += String(text)));
    scope.after(() => this.stop("SIGTERM"));
  }

  /** Waits for a line, and gives the pattern's first group. */
  async says(pattern: RegExp): Promise<string> {
    await eventually(String(pattern), () => {
      if (this.child.exitCode !== null) throw new Error(`it ended, saying: ${this.output}`);
      return pattern.test(this.output);
    });
    return pattern.exec(this.output)?.[1] ?? "";
  }

  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.child.kill(signal);
    await this.#ended;
  }
}

export class Broker {
  endpoint = "tcp://127.0.0.1:*";
  program!: Program;
  readonly publishers: Program[] = [];
  #http = "127.0.0.1:0";

  constructor(
    private readonly scope: Scope,
    private readonly args: string[] = [],
  ) {}

  get url(): string {
    return `ws://${this.#http}`;
  }

  /** After the first time, on the same ports. */
  async start(): Promise<this> {
    this.program = new Program(this.scope, join(bin, "mirrorbus"), [
      "broker",
      "--listen",
      this.endpoint,
      "--http",
      this.#http,
      ...(this.args.includes("--data") ? [] : ["--memory"]),
      ...this.args,
    ]);
    this.#http = await this.program.says(/inspector at http:\/\/(.+)\/\n/);
    this.endpoint = await this.program.says(/listening on (.+)\n/);
    return this;
  }

  /** Returns a function that commits lines of `mirrorbus pub`, and gives the commit's number. */
  publish(topic: string, schema: string): (lines: object[]) => number {
    const args = [
      "pub",
      topic,
      "--schema",
      join(source, schema),
      "--broker",
      this.endpoint,
      "--if-taken",
      "replace",
    ];
    const publisher = new Program(this.scope, join(bin, "mirrorbus"), args);
    this.publishers.push(publisher);
    let commits = 0;
    return (lines) => {
      publisher.child.stdin.write(
        [...lines, { commit: true }].map((line) => `${JSON.stringify(line)}\n`).join(""),
      );
      return ++commits;
    };
  }
}
