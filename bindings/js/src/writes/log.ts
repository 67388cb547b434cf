// A client's log of inputs and mutations: what to send, and what came of it. It has no clock.
import { fromUtf8, noBytes, Reader, toUtf8, viewOf, Writer } from "../bytes.js";
import { errorFromWire, MirrorbusError } from "../errors.js";
import { InputsT } from "../generated/mirrorbus/fb/inputs.js";
import { NoteBody } from "../link/link.js";
import type { Link } from "../link/link.js";
import type { ClientRecord } from "../schema/builtin.js";
import type { Outcome } from "./outcome.js";
import { tryUnpack } from "./packed.js";

export interface Mutation {
  predict(): void;
  settle(outcome: Outcome): void;
}

interface Entry {
  isInput: boolean;
  packed: Uint8Array;
  /** The note in which it was last sent. */
  note?: number;
  /** On a mutation's last entry. */
  mutation?: Mutation;
}

/** Entries that have left the log. */
export interface Settled {
  outcomes: [Mutation, Outcome][];
  /** The first and last numbers of those whose fate is not known, if any was an input. */
  unknownInputs?: [number, number];
}

const maxEntryBytes = 16384;
const maxArgumentBytes = 4 << 20;
const maxPending = 4096;
const maxInFlight = 1024;
const maxNoteBytes = 32768;
const ackAtOnceBytes = 32768;
const patience = 1000;
const more = "mb.more";

function entryOf(isInput: boolean, name: string, fields: Uint8Array): Entry {
  const text = toUtf8(name);
  const packed = new Writer()
    .varint(2 * text.length + Number(!isInput))
    .add(text)
    .sized(fields);
  return { isInput, packed: packed.finish() };
}

const startsArguments = (entry: Entry) => !entry.isInput && !entry.mutation;

function readOutcomes(bytes: Uint8Array): Map<bigint, Outcome> {
  const outcomes = new Map<bigint, Outcome>();
  try {
    for (const reader = new Reader(bytes); !reader.done;) {
      const number = viewOf(reader.take(8)).getBigUint64(0, true);
      const code = reader.varint();
      const body = reader.take(reader.varint());
      outcomes.set(
        number,
        code === 0
          ? { fate: "confirmed", result: tryUnpack(body) }
          : { fate: "rejected", reason: errorFromWire(code, fromUtf8(body)) },
      );
    }
  } catch {
    // Those before the malformed one stand.
  }
  return outcomes;
}

export class Log {
  /** How many entries have been settled. The application's numbers count from the first. */
  included = 0;
  pendingMutations = 0;
  readonly #entries: Entry[] = [];
  #id: bigint | undefined;
  #taken = 0n;
  #everSent = 0;
  #sent = 0;
  #progressAt = 0;
  #outcomeBytes = 0;
  #acked = 0n;
  #ackedAt = 0;

  get mutations(): Mutation[] {
    return this.#entries.flatMap((entry) => entry.mutation ?? []);
  }

  /** Returns its number. */
  addInput(type: string, fields: Uint8Array): number {
    const size = fields.length + toUtf8(type).length;
    if (size > maxEntryBytes)
      throw new MirrorbusError(
        "OutOfRange",
        `an input has at most ${maxEntryBytes} bytes, not ${size}`,
      );
    this.#needRoom(1);
    return this.included + this.#entries.push(entryOf(true, type, fields));
  }

  addMutation(name: string, fields: Uint8Array, mutation: Mutation): void {
    if (fields.length > maxArgumentBytes)
      throw new MirrorbusError(
        "OutOfRange",
        `arguments have at most ${maxArgumentBytes} bytes, not ${fields.length}`,
      );
    const count = Math.max(1, Math.ceil(fields.length / maxEntryBytes));
    this.#needRoom(count);
    for (let i = 1; i <= count; i++) {
      const part = fields.subarray((i - 1) * maxEntryBytes, i * maxEntryBytes);
      this.#entries.push({
        ...entryOf(false, i < count ? more : name, part),
        ...(i === count && { mutation }),
      });
    }
    this.pendingMutations++;
  }

  /** Takes this client's record in a verified state, if that has one with its opener. */
  settle(record: ClientRecord | undefined): Settled {
    const count = record && record.log === this.#id ? Number(record.taken - this.#taken) : -1;
    const first = this.#taken + 1n;
    const outcomes = record?.outcomes ?? noBytes;
    this.#id = record?.log;
    this.#taken = record?.taken ?? 0n;
    this.#outcomeBytes = outcomes.length;
    if (count < 0 || count > this.#everSent) return this.#loseSent();
    if (count === 0) return { outcomes: [] };
    const known = readOutcomes(outcomes);
    this.#progressAt = NaN;
    return {
      outcomes: this.#drop(
        count,
        (i) => known.get(first + BigInt(i)) ?? { fate: "confirmed", result: undefined },
      ),
    };
  }

  /** Nothing more will be sent. */
  end(reason: MirrorbusError): Settled {
    const settled = this.#loseSent();
    settled.outcomes.push(
      ...this.#drop(this.#entries.length, () => ({ fate: "rejected", reason })),
    );
    return settled;
  }

  /** What was sent may have been dropped on its way. */
  rewind(): void {
    this.#sent = 0;
  }

  /** Posts what is due, and returns when more may be. */
  work(link: Link, channel: number, now: number): number {
    const log = this.#id;
    if (log === undefined) return Infinity;
    if (
      this.#sent === 0 ||
      Number.isNaN(this.#progressAt) ||
      !link.hasTaken(this.#entries[0].note ?? -1)
    )
      this.#progressAt = now;
    if (now - this.#progressAt >= patience) {
      this.#sent = 0;
      this.#progressAt = now;
    }
    if (this.#outcomeBytes === 0) this.#ackedAt = now;
    const end = Math.min(this.#entries.length, maxInFlight);
    const ackDue = () =>
      now - this.#ackedAt >= patience ||
      (this.#outcomeBytes >= ackAtOnceBytes && this.#acked !== this.#taken);
    while (this.#sent < end || ackDue()) {
      const first = this.#sent;
      const entries = new Writer();
      for (
        let size = 0;
        this.#sent < end && (size += this.#entries[this.#sent].packed.length) <= maxNoteBytes;
        this.#sent++
      ) {
        entries.add(this.#entries[this.#sent].packed);
      }
      const note = new InputsT(
        channel,
        0n,
        log,
        this.#taken + BigInt(first + 1),
        entries.finish() as unknown as number[],
        this.#taken,
      );
      const number = link.post(NoteBody.Inputs, note);
      for (let i = first; i < this.#sent; i++) this.#entries[i].note = number;
      this.#everSent = Math.max(this.#everSent, this.#sent);
      this.#acked = this.#taken;
      this.#ackedAt = now;
    }
    return (
      Math.min(
        this.#sent > 0 ? this.#progressAt : Infinity,
        this.#outcomeBytes > 0 ? this.#ackedAt : Infinity,
      ) + patience
    );
  }

  #needRoom(count: number): void {
    if (this.#entries.length + count > maxPending) {
      throw new MirrorbusError(
        "ResourceExhausted",
        `no more than ${maxPending} inputs and mutations may wait for the authority`,
      );
    }
  }

  #loseSent(): Settled {
    let count = this.#everSent;
    while (count > 0 && startsArguments(this.#entries[count - 1])) count++;
    const unknownInputs: [number, number] = [this.included + 1, this.included + count];
    const anyInput = this.#entries.slice(0, count).some((entry) => entry.isInput);
    return {
      outcomes: this.#drop(count, () => ({ fate: "unknown" })),
      ...(anyInput && { unknownInputs }),
    };
  }

  #drop(count: number, outcomeOf: (index: number) => Outcome): Settled["outcomes"] {
    const outcomes = this.#entries
      .splice(0, count)
      .flatMap(({ mutation }, i): Settled["outcomes"] =>
        mutation ? [[mutation, outcomeOf(i)]] : [],
      );
    this.included += count;
    this.pendingMutations -= outcomes.length;
    this.#everSent = Math.max(0, this.#everSent - count);
    this.#sent = Math.max(0, this.#sent - count);
    return outcomes;
  }
}
