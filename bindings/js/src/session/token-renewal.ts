// Replaces a session's token before it expires.
import { MirrorbusError } from "../base/errors.js";
import { RenewT, type RenewedT } from "../generated/wire.js";
import { NoteBody, type Link } from "../link/link.js";
import type { SessionToken } from "./session-token.js";

/** Times are in milliseconds. The broker says how long a token holds, so no clocks need agree. */
export class TokenRenewal {
  #dueAt = Infinity;
  #unanswered = 0;
  #replaced = false;

  constructor(
    private readonly tokens: SessionToken,
    lifeUs: bigint,
    now: number,
  ) {
    this.#schedule(lifeUs, now);
  }

  /** The application has replaced the token, and the session still has the rights of the old one. */
  get replacing(): boolean {
    return this.#replaced && !this.tokens.refusal;
  }

  /** The application has replaced the token. */
  hasten(): void {
    this.#replaced = true;
    this.#dueAt = 0;
  }

  /** Returns when it next has work. */
  work(link: Link, now: number): number {
    if (now < this.#dueAt) return this.#dueAt;
    const token = this.tokens.take(now);
    if (token === undefined) return this.tokens.deadline;
    link.post(NoteBody.Renew, new RenewT(0, token));
    this.#unanswered++;
    return (this.#dueAt = Infinity);
  }

  onAnswer({ error, tokenLifeUs }: RenewedT, now: number): void {
    // Only the answer to the newest token counts.
    if (--this.#unanswered > 0 || this.#dueAt === 0) return;
    this.#replaced = false;
    if (error) {
      this.tokens.refused(new MirrorbusError("Unauthenticated", String(error)), now);
      this.#dueAt = now;
    } else {
      this.tokens.clearRefusals();
      this.#schedule(tokenLifeUs, now);
    }
  }

  #schedule(lifeUs: bigint, now: number): void {
    const renews = lifeUs > 0n && this.tokens.renewable;
    this.#dueAt = renews ? now + (0.75 * Number(lifeUs)) / 1000 : Infinity;
  }
}
