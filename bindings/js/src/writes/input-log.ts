// A client's pending writes, and what came of them. It has no clock, and sends nothing.
// docs/reference/protocol-writes.md has the rules.
import { toUtf8 } from "../base/bytes.js";
import { MirrorbusError } from "../base/errors.js";
import type { ClientRecord } from "../schema/builtin_mirrorbus.js";
import { outcomeOf, readPackedOutcomes, type Outcome } from "./outcome.js";
import { entriesOf, isCall, maxEntryBytes, timeLeft } from "./logged-write.js";
import type { Instant, Withdrawal, LoggedWrite } from "./logged-write.js";

/** "requested": it was sent, or the local store still has it. Its outcome will say what came of it. */
export type Cancellation = "cancelled" | "requested" | "too late";

export interface LogObserver {
  /** The application deals with inputs of unknown fate by itself, so they hold no later write. */
  readonly handlesLostInputs: boolean;
  /** The write has been added, marked as sent, or withdrawn. */
  changed(write: LoggedWrite): void;
  /** The write has its outcome, and has left the log. */
  settled(write: LoggedWrite, outcome: Outcome): void;
}

/** Where a log stands in the authority's record. */
export interface LogPosition {
  id: bigint | undefined;
  /** The number of the last entry that is settled. */
  taken: bigint;
  /** Writes were lost with a record, and the later ones wait for the application. */
  held: boolean;
}

const maxArgumentBytes = 4 << 20;
const maxPendingEntries = 4096;

const reasons = {
  Cancelled: "it was cancelled",
  DeadlineExceeded: "its deadline passed before it could run",
};
const rejection = (code: Withdrawal, message = reasons[code]) =>
  ({ fate: "rejected", reason: new MirrorbusError(code, message) }) as const;
const replaced: Outcome = {
  ...rejection("Cancelled", "a later write replaced it"),
  replaced: true,
};

function checkSize({ mutation, name, fields }: LoggedWrite): void {
  const size = fields.length + (mutation ? 0 : toUtf8(name).length);
  const [what, most] = mutation
    ? ["arguments have", maxArgumentBytes]
    : ["an input has", maxEntryBytes];
  if (size > most)
    throw new MirrorbusError("OutOfRange", `${what} at most ${most} bytes, not ${size}`);
}

export class InputLog {
  position: LogPosition = { id: undefined, taken: 0n, held: false };
  mutations = 0;
  /** The pending writes. Those that were sent come first. */
  readonly #writes: LoggedWrite[] = [];
  #entries = 0;
  /** By `latest` key, the write that a newer one would replace. */
  readonly #replaceable = new Map<string, LoggedWrite>();
  /** The writes whose deadlines have yet to pass. */
  readonly #timed = new Set<LoggedWrite>();

  constructor(private readonly observer: LogObserver) {}

  get writes(): readonly LoggedWrite[] {
    return this.#writes;
  }

  /** Throws if the write is too large, or the log is full. */
  add(write: LoggedWrite): void {
    checkSize(write);
    const old = write.latest === undefined ? undefined : this.#replaceable.get(write.latest);
    if (this.#entries + entriesOf(write) - (old ? entriesOf(old) : 0) > maxPendingEntries) {
      throw new MirrorbusError(
        "ResourceExhausted",
        `no more than ${maxPendingEntries} inputs and mutations may wait for the authority`,
      );
    }
    this.#append(write);
    if (old) this.#remove(old, replaced);
    this.observer.changed(write);
  }

  /** Puts an earlier run's writes in front of those that this run has made. */
  restore(position: LogPosition, earlier: readonly LoggedWrite[]): void {
    const later = this.#writes.splice(0);
    this.position = position;
    this.mutations = this.#entries = 0;
    for (const write of [...earlier, ...later]) this.#append(write);
    for (const write of later) this.observer.changed(write);
  }

  /** The caller marks writes in order. */
  markSent(write: LoggedWrite): void {
    write.sent = true;
    this.#stopReplacing(write);
    this.observer.changed(write);
  }

  withdraw(write: LoggedWrite, why: Withdrawal): Cancellation {
    this.#timed.delete(write);
    if (!write.sent) {
      this.#remove(write, rejection(why));
      return "cancelled";
    }
    if (!write.withdrawn) {
      write.withdrawn = why;
      this.observer.changed(write);
    }
    return "requested";
  }

  /** Withdraws the writes that are late. Returns how long it is until the next deadline. */
  expire(now: Instant): number {
    let next = Infinity;
    for (const write of this.#timed) {
      const left = write.deadline ? timeLeft(write.deadline, now) : Infinity;
      if (left <= 0) this.withdraw(write, "DeadlineExceeded");
      else next = Math.min(next, left);
    }
    return next;
  }

  /** Takes this client's record in a verified state, if that has one with its opener. */
  settle(record: ClientRecord | undefined): void {
    const count = record && this.#countTaken(record);
    let number = this.position.taken;
    this.position = { ...this.position, id: record?.log, taken: record?.taken ?? 0n };
    if (count === undefined) {
      const { handlesLostInputs } = this.observer;
      this.position.held ||= this.#writes
        .filter((write) => !isCall(write))
        .some(
          ({ sent, mutation, latest, withdrawn }) =>
            sent && (mutation || !handlesLostInputs) && latest === undefined && !withdrawn,
        );
      this.#loseSent();
    } else if (count > 0) {
      const outcomes = readPackedOutcomes(record?.outcomes);
      this.#removeFirst(count, (write) => {
        number += BigInt(entriesOf(write));
        const packed = outcomes.get(number);
        const outcome: Outcome = packed
          ? outcomeOf(packed)
          : { fate: "confirmed", result: undefined };
        const skipped = outcome.fate === "rejected" && outcome.reason.code === "Cancelled";
        return skipped && write.withdrawn ? rejection(write.withdrawn) : outcome;
      });
    }
  }

  resume(): void {
    this.position.held = false;
  }

  discardHeld(): void {
    if (this.position.held) this.end(() => rejection("Cancelled", "it was discarded"));
  }

  /** Ends every write, and any hold. */
  end(outcomeFor: (write: LoggedWrite) => Outcome): void {
    this.position.held = false;
    this.#removeFirst(Infinity, outcomeFor);
  }

  /** How many writes the record has newly taken; nothing if it is not this log's record. */
  #countTaken({ log, taken }: ClientRecord): number | undefined {
    if (log !== this.position.id) return undefined;
    let entries = Number(taken - this.position.taken);
    let count = 0;
    while (entries > 0 && this.#writes.at(count)?.sent) entries -= entriesOf(this.#writes[count++]);
    return entries === 0 ? count : undefined;
  }

  #loseSent(): void {
    const unsent = this.#writes.findIndex((write) => !write.sent);
    this.#removeFirst(unsent < 0 ? Infinity : unsent, () => ({ fate: "unknown" }));
  }

  #append(write: LoggedWrite): void {
    this.#writes.push(write);
    this.#entries += entriesOf(write);
    this.mutations += Number(write.mutation);
    if (write.latest !== undefined && !write.sent) this.#replaceable.set(write.latest, write);
    if (write.deadline && !write.withdrawn) this.#timed.add(write);
  }

  #remove(write: LoggedWrite, outcome: Outcome): void {
    this.#writes.splice(this.#writes.lastIndexOf(write), 1);
    this.#forget(write, outcome);
  }

  #removeFirst(count: number, outcomeFor: (write: LoggedWrite) => Outcome): void {
    for (const write of this.#writes.splice(0, count)) this.#forget(write, outcomeFor(write));
  }

  #forget(write: LoggedWrite, outcome: Outcome): void {
    this.#entries -= entriesOf(write);
    this.mutations -= Number(write.mutation);
    this.#stopReplacing(write);
    this.#timed.delete(write);
    this.observer.settled(write, outcome);
  }

  #stopReplacing(write: LoggedWrite): void {
    if (write.latest !== undefined && this.#replaceable.get(write.latest) === write)
      this.#replaceable.delete(write.latest);
  }
}
