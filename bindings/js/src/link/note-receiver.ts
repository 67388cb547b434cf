// The notes that the client takes: once, in order, and whole.
import { CheckedBuffer } from "../base/buffer.js";
import { Writer } from "../base/bytes.js";
import {
  DifferenceT,
  FragmentT,
  Note as PackedNote,
  type EnvelopeT,
  type NoteT,
} from "../generated/wire.js";
import { DifferenceReader } from "./note-differences.js";
import type { Note } from "./note-sender.js";

const maxUnfinishedBytes = 32 << 20;
/** What a fragment counts for beside its bytes, so that empty ones are bounded too. */
const bytesOfAnyFragment = 64;

export class NoteReceiver {
  taken = 0n;
  /** Fragments passed their limit, or they or a difference made no note. The session cannot go on. */
  broken = false;
  /** By channel. */
  readonly #unfinished = new Map<number, { parts: Writer; bytes: number }>();
  readonly #differences = new DifferenceReader();
  #unfinishedBytes = 0;

  /** Returns the notes that the envelope brings or completes. */
  receive({ notes, notesFrom }: EnvelopeT): Note[] {
    if (notes.length === 0 || notesFrom > this.taken) return [];
    const fresh = notes.slice(Number(this.taken - notesFrom));
    this.taken += BigInt(fresh.length);
    return fresh.flatMap((note) => this.#open(note) ?? []);
  }

  #open({ body }: NoteT): Note | null {
    try {
      if (body instanceof DifferenceT) body = this.#differences.read(body).body;
      if (body instanceof FragmentT) body = this.#join(body);
    } catch {
      this.broken = true;
      return null;
    }
    return body && "channel" in body ? body : null;
  }

  #join({ channel, bytes, last }: FragmentT): NoteT["body"] {
    const note = this.#unfinished.get(channel) ?? { parts: new Writer(), bytes: 0 };
    this.#unfinished.set(channel, note);
    note.parts.add(Uint8Array.from(bytes));
    note.bytes += bytesOfAnyFragment + bytes.length;
    this.#unfinishedBytes += bytesOfAnyFragment + bytes.length;
    this.broken ||= this.#unfinishedBytes > maxUnfinishedBytes;
    if (!last) return null;
    this.#unfinished.delete(channel);
    this.#unfinishedBytes -= note.bytes;
    return PackedNote.getRootAsNote(new CheckedBuffer(note.parts.finish())).unpack().body;
  }
}
