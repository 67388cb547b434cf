// A client's calls, from when they are made until each has its one outcome. It has no clock, and
// sends nothing. docs/reference/protocol-writes.md has the rules.
import { fromUtf8, isBytes, Reader, toUtf8, viewOf } from "../base/bytes.js";
import { asDataLoss, demand, invalid, MirrorbusError } from "../base/errors.js";
import type { Type } from "../schema/type.js";
import type { CallOutcome } from "./call.js";
import { callPrefix, timeLeft, type Instant, type LoggedWrite } from "./logged-write.js";
import { outcomeOf, readPackedOutcomes, type Outcome } from "./outcome.js";
import { decodeArguments } from "./pending-write.js";

interface WaitingCall {
  readonly answerType: Type;
  readonly resolve: (outcome: CallOutcome<object>) => void;
  /** Once the authority has it open. */
  id?: bigint;
}

const maxOpenCalls = 32;
/** In `ClientRecord.calls`, the code of a call that has no answer yet. */
const openCode = 127;
/** In milliseconds. */
const repeatHeard = 2000;

export function entryNameOfCall(name: string): string {
  if (name === "" || toUtf8(name).length > 255) throw invalid("a call's name has 1 to 255 bytes");
  return callPrefix + name;
}

const lost = () => new MirrorbusError("DataLoss", "the authority lost its record of the call");

function readAnswer(type: Type, result: unknown): CallOutcome<object> {
  try {
    demand(isBytes(result), "it is malformed");
    const reader = new Reader(result);
    const name = fromUtf8(reader.take(reader.varint() >>> 1));
    if (name !== type.name) throw invalid(`it is a ${name}, not a ${type.name}`);
    return { fate: "confirmed", answer: decodeArguments(type, reader.take(reader.varint())) };
  } catch (error) {
    const { code, message } = asDataLoss(error);
    const reason = new MirrorbusError(
      code,
      `the call ran, but its answer does not fit: ${message}`,
    );
    return { fate: "confirmed", reason };
  }
}

export class WaitingCalls {
  readonly #calls = new Map<LoggedWrite, WaitingCall>();
  readonly #untold: (() => void)[] = [];
  /** The ids of the answers that the record still holds. */
  #heard: bigint[] = [];
  #repeatAt = -Infinity;

  /** `onEnded` asks for a call of `notify`. */
  constructor(private readonly onEnded: () => void) {}

  /** When `takeHeard` next has something. */
  get nextHeard(): number {
    return this.#heard.length > 0 ? this.#repeatAt : Infinity;
  }

  checkRoom(): void {
    if (this.#calls.size < maxOpenCalls) return;
    const message = `no more than ${maxOpenCalls} calls may wait for their answers`;
    throw new MirrorbusError("ResourceExhausted", message);
  }

  add(write: LoggedWrite, answerType: Type): Promise<CallOutcome<object>> {
    return new Promise((resolve) => this.#calls.set(write, { answerType, resolve }));
  }

  /** The log has settled a write. That ends its call, unless the authority keeps that open. */
  onSettled(write: LoggedWrite, outcome: Outcome): void {
    const call = this.#calls.get(write);
    if (!call) return;
    if (outcome.fate === "confirmed" && typeof outcome.result === "bigint")
      call.id = BigInt.asUintN(64, outcome.result);
    else this.#conclude(write, call, outcome);
  }

  /** Takes `ClientRecord.calls` from a verified state, after the log has been settled with it. */
  onVerified(recorded: Uint8Array | null | undefined): void {
    if (!recorded?.length && this.#calls.size + this.#heard.length === 0) return;
    const listed = readPackedOutcomes(recorded);
    for (const [write, call] of this.#calls) {
      if (call.id === undefined) continue;
      const packed = listed.get(call.id);
      if (packed?.code !== openCode)
        this.#conclude(write, call, packed ? outcomeOf(packed) : { fate: "unknown" });
    }
    const heard = [...listed].flatMap(([id, { code }]) => (code === openCode ? [] : [id]));
    heard.splice(maxOpenCalls);
    if (heard.some((id) => !this.#heard.includes(id))) this.#repeatAt = -Infinity;
    this.#heard = heard;
  }

  /**
   * Ends the calls that are late, and returns how long it is until the next deadline. Expire the
   * log first, which rejects those that were never sent.
   */
  expire(now: Instant): number {
    let next = Infinity;
    for (const [write, call] of this.#calls) {
      const left = write.deadline ? timeLeft(write.deadline, now) : Infinity;
      if (left > 0) {
        next = Math.min(next, left);
        continue;
      }
      const message = write.sent
        ? "no answer came before its deadline, and it may still run"
        : "its deadline passed before it could run";
      const reason = new MirrorbusError("DeadlineExceeded", message);
      this.#finish(write, call, { fate: write.sent ? "unknown" : "rejected", reason });
    }
    return next;
  }

  /** Ends every call. `mayRun` says whether its write was sent, or waits in the local store. */
  end(reason: MirrorbusError, mayRun: (write: LoggedWrite) => boolean): void {
    for (const [write, call] of this.#calls)
      this.#finish(write, call, { fate: mayRun(write) ? "unknown" : "rejected", reason });
  }

  /** The broker serves the topic anew, and what was sent before may have been dropped. */
  onServing(): void {
    this.#repeatAt = -Infinity;
  }

  /** The fields of an `mb.heard` entry, if one is due. */
  takeHeard(now: number): Uint8Array | undefined {
    if (now < this.nextHeard) return undefined;
    this.#repeatAt = now + repeatHeard;
    const ids = new Uint8Array(8 * this.#heard.length);
    for (const [i, id] of this.#heard.entries()) viewOf(ids).setBigUint64(8 * i, id, true);
    return ids;
  }

  /** Tells the callers, once the application has heard of the changes to the collections. */
  notify(): void {
    for (const tell of this.#untold.splice(0)) tell();
  }

  #conclude(write: LoggedWrite, call: WaitingCall, outcome: Outcome): void {
    if (outcome.fate === "confirmed")
      this.#finish(write, call, readAnswer(call.answerType, outcome.result));
    else if (outcome.fate === "rejected")
      this.#finish(write, call, { fate: "rejected", reason: outcome.reason });
    else this.#finish(write, call, { fate: "unknown", reason: lost() });
  }

  #finish(write: LoggedWrite, { resolve }: WaitingCall, outcome: CallOutcome<object>): void {
    this.#calls.delete(write);
    this.#untold.push(() => {
      resolve(outcome);
    });
    this.onEnded();
  }
}
