// One session's accounting and notes: what each side has seen, and when to say so.
import type { EnvelopeT } from "../generated/mirrorbus/fb/envelope.js";
import { NoteBody } from "../generated/mirrorbus/fb/note-body.js";
import { NoteT } from "../generated/mirrorbus/fb/note.js";

export { NoteBody };
export type Note = NonNullable<NoteT["body"]>;

export const messageCost = 512;
const notesInEnvelope = 64;
const notesInFlight = 1024;
const ackDelay = 5;

/** Times are in milliseconds. */
export class Link {
  #sent = 0n;
  #seen = 0n;
  #seenTold = 0n;
  #piecesUntold = 0;
  #lastControl = -Infinity;
  #urgent = true;
  /** Those that the peer has not taken. */
  readonly #notes: NoteT[] = [];
  #notesTaken = 0;
  #notesOut = 0;
  #sentWithNotes = 0n;
  #notesSeen = 0n;

  constructor(
    readonly session: bigint,
    private readonly heartbeat: number,
  ) {}

  get deadline(): number {
    const busy =
      this.#urgent ||
      this.#hasNotes() ||
      this.#piecesUntold >= 16 ||
      (this.#piecesUntold > 0 && this.#seen - this.#seenTold >= 256 << 10);
    return busy
      ? -Infinity
      : this.#lastControl + (this.#piecesUntold > 0 ? ackDelay : this.heartbeat);
  }

  /** Returns the note's number. */
  post(type: NoteBody, body: Note): number {
    return this.#notesTaken + this.#notes.push(new NoteT(type, body)) - 1;
  }

  hasTaken(note: number): boolean {
    return note < this.#notesTaken;
  }

  /** Returns the notes that are new. */
  receive(envelope: EnvelopeT): NoteT[] {
    if (envelope.sent > this.#seen) this.#seen = envelope.sent;
    if (envelope.piece) {
      this.#piecesUntold++;
      return [];
    }
    const taken = Math.min(Number(envelope.notesSeen) - this.#notesTaken, this.#notes.length);
    if (taken > 0) {
      this.#notes.splice(0, taken);
      this.#notesTaken += taken;
      this.#notesOut = Math.max(0, this.#notesOut - taken);
    }
    if (envelope.seen >= this.#sentWithNotes) this.#notesOut = 0;
    this.#urgent ||= envelope.probe || envelope.notes.length > 0;
    if (envelope.notesFrom > this.#notesSeen) return [];
    const fresh = envelope.notes.slice(Number(this.#notesSeen - envelope.notesFrom));
    this.#notesSeen += BigInt(fresh.length);
    return fresh;
  }

  /** Makes it a control envelope of this session. */
  fill(envelope: EnvelopeT, now: number): void {
    envelope.session = this.session;
    envelope.sent = this.#sent += BigInt(messageCost);
    envelope.seen = this.#seenTold = this.#seen;
    envelope.notesSeen = this.#notesSeen;
    envelope.notesFrom = BigInt(this.#notesTaken + this.#notesOut);
    if (this.#hasNotes()) {
      envelope.notes = this.#notes.slice(
        this.#notesOut,
        Math.min(notesInFlight, this.#notesOut + notesInEnvelope),
      );
      this.#notesOut += envelope.notes.length;
      this.#sentWithNotes = this.#sent;
    }
    this.#piecesUntold = 0;
    this.#lastControl = now;
    this.#urgent = false;
  }

  #hasNotes(): boolean {
    return this.#notesOut < Math.min(this.#notes.length, notesInFlight);
  }
}
