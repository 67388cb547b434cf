// A token or a credential: when to ask the application for one, and what a refusal means.
import { MirrorbusError } from "../base/errors.js";
import { describe } from "./handshake-check.js";

const leastInterval = 250;
const firstWait = 1000;
const longestWait = 30_000;
/** A callback that takes longer is asked again. Its late answer still counts. */
const patience = 30_000;

/** Times are in milliseconds. */
export class SecretSource<Secret> {
  /** Why none has been accepted, once that is worth showing. */
  refusal: MirrorbusError | undefined;
  /** None is to be tried before this. */
  retryAt = 0;
  /** The secret, unless there is a callback. */
  protected fixed: Secret | undefined;
  #callback: (() => unknown) | undefined;
  /** The callback's last answer, until it is sent. */
  #unused: Secret | undefined;
  #question: { at: number } | undefined;
  #askedAt = -Infinity;
  #refusals = 0;
  #wait = firstWait;

  /** `check` throws for a bad value. `wake` is called when the callback has answered. */
  constructor(
    private readonly noun: string,
    private readonly check: (given: unknown) => Secret,
    given: unknown,
    private readonly wake: () => void,
  ) {
    this.replace(given);
  }

  get renewable(): boolean {
    return this.#callback !== undefined;
  }

  get asking(): boolean {
    return this.#question !== undefined;
  }

  /** When to call `take` again, after it gave nothing. */
  get deadline(): number {
    if (this.#question) return this.#question.at + patience;
    return Math.max(this.retryAt, this.renewable ? this.#askedAt + leastInterval : 0);
  }

  replace(given: unknown): void {
    this.fixed = typeof given === "function" ? undefined : this.check(given);
    this.#callback = typeof given === "function" ? (given as () => unknown) : undefined;
    this.#unused = this.#question = undefined;
    this.clearRefusals();
  }

  /** A secret to send now. A callback's answers are each given once. */
  take(now: number): Secret | undefined {
    this.checkPatience(now);
    const callback = this.#callback;
    if (!callback) return now >= this.retryAt ? this.fixed : undefined;
    const secret = this.#unused;
    this.#unused = undefined;
    if (secret === undefined && !this.#question && now >= this.deadline)
      void this.#ask(callback, now);
    return secret;
  }

  checkPatience(now: number): void {
    if (!this.#question || now < this.deadline) return;
    this.#question = undefined;
    this.#pause(
      new MirrorbusError("Unauthenticated", `the ${this.noun} callback has not answered`),
      now,
    );
  }

  clearRefusals(): void {
    this.refusal = undefined;
    this.#refusals = this.retryAt = 0;
    this.#wait = firstWait;
  }

  /** A callback's first refusal is not shown, since its next answer usually mends that. */
  refused(error: MirrorbusError, now: number): void {
    if (this.#refusals++ > 0 || !this.renewable) this.#pause(error, now);
  }

  #pause(error: MirrorbusError, now: number): void {
    this.refusal = error;
    this.retryAt = now + this.#wait;
    this.#wait = Math.min(longestWait, 2 * this.#wait);
  }

  async #ask(callback: () => unknown, now: number): Promise<void> {
    const question = (this.#question = { at: now });
    this.#askedAt = now;
    try {
      // The callback runs outside the bus's own work, so it may use the bus.
      const secret = this.check(await Promise.resolve().then(callback));
      if (callback !== this.#callback) return;
      this.#unused = secret;
      this.retryAt = 0;
    } catch (error) {
      if (question !== this.#question) return;
      const cause = `the ${this.noun} callback failed: ${describe(error)}`;
      this.#pause(new MirrorbusError("Unauthenticated", cause), performance.now());
    }
    if (question === this.#question) this.#question = undefined;
    this.wake();
  }
}
