// A subscription's credential: when to subscribe with one, when to renew it, and what a refusal
// means. docs/reference/protocol.md, under "Admission", has the rules.
import { isBytes, toUtf8 } from "../base/bytes.js";
import { invalid, type MirrorbusError } from "../base/errors.js";
import { SecretSource } from "./secret-source.js";

/** Up to 4,096 bytes. */
export type CredentialValue = string | Uint8Array;

/** A value, with the milliseconds for which it holds if it is to be renewed before that. */
export type FreshCredential = CredentialValue | { value: CredentialValue; expiresIn?: number };

/** A callback is asked at each reconnection, after a refusal, and before its value expires. */
export type Credential = CredentialValue | (() => FreshCredential | Promise<FreshCredential>);

interface CheckedCredential {
  bytes: Uint8Array;
  renewAt: number;
}

const leastRenewalWait = 250;

function checked(given: unknown): CheckedCredential {
  const whole = typeof given === "object" && given !== null && "value" in given;
  const { value, expiresIn = Infinity } = (whole ? given : { value: given }) as {
    value: unknown;
    expiresIn?: number;
  };
  const bytes = typeof value === "string" ? toUtf8(value) : value;
  if (!isBytes(bytes)) throw invalid("a credential is a string or a Uint8Array");
  if (bytes.length > 4096) throw invalid("a credential has at most 4,096 bytes");
  if (!(expiresIn > 0)) throw invalid("expiresIn is a number of milliseconds above zero");
  return { bytes, renewAt: performance.now() + Math.max(leastRenewalWait, 0.75 * expiresIn) };
}

/** Times are in milliseconds. */
export class SubscriptionCredential {
  credential: Credential;
  readonly #source: SecretSource<CheckedCredential>;
  /** "refused": only a new credential or a new session is worth another try. */
  #stage: "closed" | "applied" | "admitted" | "refused" = "closed";
  #renewAt = Infinity;
  /** A refusal may be of an older credential than the present one. */
  #replaced = false;

  /** `wake` is called when the callback has answered. */
  constructor(credential: Credential, wake: () => void) {
    this.credential = credential;
    this.#source = new SecretSource("credential", checked, credential, wake);
  }

  /** Why the mirror is paused. A renewal that fails does not pause one that is being served. */
  get refusal(): MirrorbusError | undefined {
    return this.#stage === "admitted" ? undefined : this.#source.refusal;
  }

  /** Whether the broker has the channel. */
  get isOpen(): boolean {
    return this.#stage === "applied" || this.#stage === "admitted";
  }

  /** The application has replaced the credential, and the new one has yet to be sent. */
  get replacing(): boolean {
    return this.#renewAt === 0 && !this.#source.refusal;
  }

  /** When to call `take` again. */
  deadline(now: number): number {
    if (this.#stage === "refused") return Infinity;
    return this.isOpen && this.#renewAt > now ? this.#renewAt : this.#source.deadline;
  }

  /** A credential to send now: in Renew if the channel was open, and otherwise in Subscribe. */
  take(now: number): Uint8Array | undefined {
    if (this.#stage === "refused" || (this.isOpen && now < this.#renewAt)) return undefined;
    const taken = this.#source.take(now);
    if (!taken) return undefined;
    this.#renewAt = taken.renewAt;
    if (!this.isOpen) [this.#stage, this.#replaced] = ["applied", false];
    return taken.bytes;
  }

  replace(credential: Credential): void {
    this.#source.replace(credential);
    this.credential = credential;
    this.#renewAt = 0;
    this.#replaced = true;
    if (this.#stage === "refused") this.#stage = "closed";
  }

  onServing(): void {
    if (this.#stage !== "applied") return;
    this.#stage = "admitted";
    this.#source.clearRefusals();
  }

  onRefused(error: MirrorbusError, now: number): void {
    this.#stage = this.#replaced || this.#source.renewable ? "closed" : "refused";
    if (this.#stage === "refused") this.#source.refusal = error;
    else if (!this.#replaced) this.#source.refused(error, now);
  }

  onSessionLost(): void {
    this.#stage = "closed";
  }
}
