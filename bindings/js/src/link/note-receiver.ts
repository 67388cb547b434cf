// The notes that the client takes: once, in order, and whole.
import { CheckedBuffer } from "../base/buffer.js";
import { Writer } from "../base/bytes.js";
import { FragmentT, Note as PackedNote, type EnvelopeT } from "../generated/wire.js";
import type { Note } from "./note-sender.js";

const maxUnfinishedBytes = 32 << 20;
/** What a fragment counts for beside its bytes, so that empty ones are bounded too. */
const bytesOfAnyFragment = 64;

export class NoteReceiver {
  taken = 0n;
  /** Fragments passed their limit, or made no note. The session cannot go on. */
  broken = false;
  /** By channel. */
  readonly #unfinished = new Map<number, { parts: Writer; bytes: number }>();
  #unfinishedBytes = 0;

  /** Returns the notes that the envelope brings or completes. */
  receive({ notes, notesFrom }: EnvelopeT): Note[] {
    if (notes.length === 0 || notesFrom > this.taken) return [];
    const fresh = notes.slice(Number(this.taken - notesFrom));
    this.taken += BigInt(fresh.length);
    return fresh.flatMap(({ body }) => (body instanceof FragmentT ? this.#join(body) : body) ?? []);
  }

  #join({ channel, bytes, last }: FragmentT): Note | null {
    const note = this.#unfinished.get(channel) ?? { parts: new Writer(), bytes: 0 };
    this.#unfinished.set(channel, note);
    note.parts.add(Uint8Array.from(bytes));
    note.bytes += bytesOfAnyFragment + bytes.length;
    this.#unfinishedBytes += bytesOfAnyFragment + bytes.length;
    this.broken ||= this.#unfinishedBytes > maxUnfinishedBytes;
    if (!last) return null;
    this.#unfinished.delete(channel);
    this.#unfinishedBytes -= note.bytes;
    try {
      return PackedNote.getRootAsNote(new CheckedBuffer(note.parts.finish())).unpack().body;
    } catch {
      this.broken = true;
      return null;
    }
  }
}
