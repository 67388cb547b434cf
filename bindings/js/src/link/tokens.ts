// The bus's token: when to ask the application for one, and what a refusal means.
import { toUtf8 } from "../bytes.js";
import { invalid, MirrorbusError } from "../errors.js";
import { describe } from "./handshake-check.js";

/** A callback is asked at each connection, and again before its token expires. */
export type Token = string | (() => string | Promise<string>);

const maxTokenBytes = 8192;
const leastInterval = 250;
const firstWait = 1000;
const longestWait = 30_000;
/** A callback that takes longer is asked again. Its late answer still counts. */
const patience = 30_000;

/** A token that was read from a file often ends in a newline. */
function checked(token: unknown): string {
  if (typeof token !== "string") throw invalid(`a token is a string, not ${typeof token}`);
  if (toUtf8(token.trim()).length > maxTokenBytes) throw invalid("a token has at most 8,192 bytes");
  return token.trim();
}

/** Times are in milliseconds. */
export class Tokens {
  /** Why no token has been accepted, once that is worth showing. */
  refusal: MirrorbusError | undefined;
  /** No token is to be tried before this. */
  retryAt = 0;
  #source: Token = "";
  /** The callback's last answer, until it is sent. */
  #unused: string | undefined;
  #question: { at: number } | undefined;
  #askedAt = -Infinity;
  #refusals = 0;
  #wait = firstWait;

  /** `wake` is called when the callback has answered. */
  constructor(
    token: Token,
    private readonly wake: () => void,
  ) {
    this.replace(token);
  }

  get given(): boolean {
    return this.#source !== "";
  }

  get renewable(): boolean {
    return typeof this.#source === "function";
  }

  get asking(): boolean {
    return this.#question !== undefined;
  }

  /** When to call `take` again, after it gave nothing. */
  get deadline(): number {
    if (this.#question) return this.#question.at + patience;
    return Math.max(this.retryAt, this.renewable ? this.#askedAt + leastInterval : 0);
  }

  replace(token: Token): void {
    this.#source = typeof token === "function" ? token : checked(token);
    this.#unused = this.#question = undefined;
    this.clearRefusals();
  }

  /** A token to send now. A callback's answers are each given once. */
  take(now: number): string | undefined {
    this.checkPatience(now);
    const source = this.#source;
    if (typeof source === "string") return now >= this.retryAt ? source : undefined;
    const token = this.#unused;
    this.#unused = undefined;
    if (token === undefined && !this.#question && now >= this.deadline) void this.#ask(source, now);
    return token;
  }

  checkPatience(now: number): void {
    if (!this.#question || now < this.deadline) return;
    this.#question = undefined;
    this.#pause(new MirrorbusError("Unauthenticated", "the token callback has not answered"), now);
  }

  clearRefusals(): void {
    this.refusal = undefined;
    this.#refusals = this.retryAt = 0;
    this.#wait = firstWait;
  }

  /** A callback's first refusal is not shown, since its next token usually mends that. */
  refused(error: MirrorbusError, now: number): void {
    if (this.#refusals++ > 0 || !this.renewable) this.#pause(error, now);
  }

  #pause(error: MirrorbusError, now: number): void {
    this.refusal = error;
    this.retryAt = now + this.#wait;
    this.#wait = Math.min(longestWait, 2 * this.#wait);
  }

  async #ask(source: Exclude<Token, string>, now: number): Promise<void> {
    const question = (this.#question = { at: now });
    this.#askedAt = now;
    try {
      // The callback runs outside the bus's own work, so it may use the bus.
      const token = checked(await Promise.resolve().then(source));
      if (source !== this.#source) return;
      this.#unused = token;
      this.retryAt = 0;
    } catch (error) {
      if (question !== this.#question) return;
      const cause = `the token callback failed: ${describe(error)}`;
      this.#pause(new MirrorbusError("Unauthenticated", cause), performance.now());
    }
    if (question === this.#question) this.#question = undefined;
    this.wake();
  }
}
