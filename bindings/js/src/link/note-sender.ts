// The notes that the client has to deliver: their order, their fragments and their repeats.
import { isBytes } from "../base/bytes.js";
import { FragmentT, NoteBody, NoteT, type EnvelopeT } from "../generated/wire.js";
import { pack } from "./builder.js";
import { maxNotesInEnvelope } from "./envelope-codec.js";
import { DifferenceWriter } from "./note-differences.js";

export type Note = Extract<NoteT["body"], { channel: number }>;

const notesInFlight = 1024;
const maxNotes = 1 << 18;
/** With this much going in fragments, further large notes wait. That bounds the broker's memory. */
const maxPackedBytes = 1 << 20;
const bytesOfAnyNote = 64;
const smallNoteBytes = 512;

/** Each of these replaces one that is still waiting. */
const replacing = new Set([NoteBody.View, NoteBody.Pace]);

interface WaitingNote {
  readonly ticket: number;
  /** Whether the note keeps its order across channels, as well as within its own. */
  readonly ordered: boolean;
  note: NoteT;
  bytes: number;
  /** While it goes in fragments: what is left of it. */
  rest?: Uint8Array;
}

interface NumberedNote {
  readonly note: NoteT;
  readonly bytes: number;
  /** On a whole note, and on a last fragment. */
  readonly ticket?: number;
}

/** Roughly: the size of its strings and vectors. */
function variableBytes(value: unknown): number {
  if (typeof value === "string" || isBytes(value)) return value.length;
  if (Array.isArray(value)) return value.length * (typeof value[0] === "bigint" ? 8 : 1);
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, member) => sum + variableBytes(member), 0);
}

/**
 * A channel's notes keep their order. Inputs, and any note that waits behind some, take turns with
 * other channels. All others keep their order across channels too. A large note goes in fragments,
 * and small inputs as differences. Small notes go ahead of others, for up to half of the link.
 */
export class NoteSender {
  /** By channel, until it is closed. */
  readonly fragmentsTaken = new Map<number, number>();
  /** By channel, in the order of their turns. */
  readonly #lanes = new Map<number, WaitingNote[]>();
  readonly #ordered: WaitingNote[] = [];
  readonly #untaken = new Set<number>();
  readonly #differences = new DifferenceWriter();
  #lastTicket = -1;
  #packedBytes = 0;
  /** The bytes of small notes that have gone since a large one last had its turn. */
  #smallBytes = 0;
  /** The notes that the broker has not taken, of which `#sent` are on their way. */
  readonly #numbered: NumberedNote[] = [];
  #firstNumber = 0;
  #sent = 0;
  #lastMessage = 0;

  /** Whether `fill` would add a note. */
  get ready(): boolean {
    const { length } = this.#numbered;
    return this.#sent < length || (this.#lanes.size > 0 && length < notesInFlight);
  }

  get overflowed(): boolean {
    return this.#untaken.size > maxNotes;
  }

  /** Returns a ticket for `hasTaken`. */
  post(type: NoteBody, body: Note): number {
    const lane = this.#lanes.get(body.channel) ?? [];
    const made = { note: new NoteT(type, body), bytes: bytesOfAnyNote + variableBytes(body) };
    for (let i = lane.length - 1; replacing.has(type) && i >= 0; i--) {
      const { note, rest } = lane[i];
      if (rest || !(replacing.has(note.bodyType) || note.bodyType === NoteBody.Inputs)) break;
      if (note.bodyType === type) return Object.assign(lane[i], made).ticket;
    }
    const ordered = type !== NoteBody.Inputs && (lane.at(-1)?.ordered ?? true);
    const waiting = { ticket: ++this.#lastTicket, ordered, ...made };
    lane.push(waiting);
    this.#lanes.set(body.channel, lane);
    if (ordered) this.#ordered.push(waiting);
    this.#untaken.add(waiting.ticket);
    return waiting.ticket;
  }

  hasTaken(ticket: number): boolean {
    return !this.#untaken.has(ticket);
  }

  /** Adds about `budget` bytes of notes to an envelope that has its number. Returns their size. */
  fill(envelope: EnvelopeT, budget: number): number {
    envelope.notesFrom = BigInt(this.#firstNumber + this.#sent);
    this.#lastMessage = Number(envelope.sent);
    let bytes = 0;
    while (this.ready && bytes < budget && envelope.notes.length < maxNotesInEnvelope) {
      if (this.#sent === this.#numbered.length) this.#numberNext(budget);
      const next = this.#numbered[this.#sent];
      if (bytes > 0 && bytes + next.bytes > budget + 4 * bytesOfAnyNote) break;
      envelope.notes.push(next.note);
      bytes += next.bytes;
      this.#sent++;
    }
    return bytes;
  }

  /** The broker has taken `taken` notes in all, and has read up to message `seen`. */
  onAck(taken: number, seen: number): void {
    const done = this.#numbered.splice(0, Math.max(0, taken - this.#firstNumber));
    for (const { note, ticket = -1 } of done) {
      const channel = note.body && "channel" in note.body ? note.body.channel : 0;
      this.#untaken.delete(ticket);
      if (note.bodyType === NoteBody.Fragment)
        this.fragmentsTaken.set(channel, (this.fragmentsTaken.get(channel) ?? 0) + 1);
      if (note.bodyType === NoteBody.Close) this.fragmentsTaken.delete(channel);
    }
    this.#firstNumber += done.length;
    // If it has read past our last notes without taking them all, some were lost.
    this.#sent = seen >= this.#lastMessage ? 0 : Math.max(0, this.#sent - done.length);
  }

  #numberNext(budget: number): void {
    const small = this.#smallBytes < budget;
    if (!this.#numberFirst(small, budget)) this.#numberFirst(!small, budget);
  }

  /** Gives the turn to the first channel whose next note is small, or is not. False if none is. */
  #numberFirst(small: boolean, budget: number): boolean {
    for (const [channel, lane] of this.#lanes) {
      const [first] = lane;
      if (first.ordered && first !== this.#ordered[0]) continue;
      if (small !== first.bytes <= smallNoteBytes) continue;
      if (!first.rest && first.bytes > budget + bytesOfAnyNote) {
        if (this.#packedBytes >= maxPackedBytes) continue;
        first.rest = pack(first.note).slice();
        this.#packedBytes += first.bytes;
      }
      const next = first.rest
        ? this.#cut(channel, first, first.rest, budget)
        : this.#smallestForm(channel, first);
      this.#numbered.push(next);
      if (next.ticket !== undefined) {
        lane.shift();
        if (first.ordered) this.#ordered.shift();
      }
      this.#smallBytes = small ? this.#smallBytes + first.bytes : 0;
      this.#lanes.delete(channel);
      if (lane.length > 0) this.#lanes.set(channel, lane);
      return true;
    }
    return false;
  }

  #smallestForm(channel: number, whole: WaitingNote): NumberedNote {
    if (whole.note.bodyType !== NoteBody.Inputs || whole.bytes > smallNoteBytes) return whole;
    const difference = this.#differences.write(channel, whole.note);
    if (!difference) return whole;
    const note = new NoteT(NoteBody.Difference, difference);
    return { note, bytes: bytesOfAnyNote + difference.bytes.length, ticket: whole.ticket };
  }

  #cut(channel: number, whole: WaitingNote, rest: Uint8Array, budget: number): NumberedNote {
    const part = rest.subarray(0, budget);
    whole.rest = rest.subarray(budget);
    const last = whole.rest.length === 0;
    if (last) this.#packedBytes -= whole.bytes;
    const fragment = new FragmentT(channel, part as unknown as number[], last);
    return {
      note: new NoteT(NoteBody.Fragment, fragment),
      bytes: bytesOfAnyNote + part.length,
      ticket: last ? whole.ticket : undefined,
    };
  }
}
