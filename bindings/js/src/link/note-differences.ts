// Sends a note as the bytes in which its FlatBuffer differs from an earlier note's. Notes arrive once
// and in order, so both ends of a link keep the same earlier ones.
import { CheckedBuffer } from "../base/buffer.js";
import { noBytes, Reader } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import { DifferenceT, Note as PackedNote, type NoteT } from "../generated/wire.js";
import { pack } from "./builder.js";

const slotCount = 8;
const maxSlotBytes = 2048;
/** Beside the slot's number: a new size follows, in two bytes, and the slot starts again as zeros. */
const newSizeFlag = 8;
/** A block has a byte that marks its changed words, and each of those one that marks its bytes. */
const wordBytes = 8;
const blockBytes = 64;

/** Appends the changes that turn `held` into `bytes`, and makes them. */
function appendChanges(bytes: Uint8Array, held: Uint8Array, out: number[]): void {
  let [blockMark, wordMark] = [0, 0];
  for (let at = 0; at < bytes.length; at++) {
    if (at % blockBytes === 0) blockMark = out.push(0) - 1;
    if (held[at] === bytes[at]) continue;
    const word = 1 << ((at % blockBytes) / wordBytes);
    if (!(out[blockMark] & word)) wordMark = out.push(0) - 1;
    out[blockMark] |= word;
    out[wordMark] |= 1 << (at % wordBytes);
    out.push((held[at] = bytes[at]));
  }
}

function applyChanges(changes: Reader, held: Uint8Array): void {
  const next = () => changes.take(1)[0];
  for (let block = 0; block < held.length; block += blockBytes) {
    for (let words = next(), word = block; words !== 0; words >>= 1, word += wordBytes) {
      for (let bytes = words & 1 ? next() : 0, at = word; bytes !== 0; bytes >>= 1, at++) {
        demand(at < held.length, "a difference passes the end of its note");
        if (bytes & 1) held[at] = next();
      }
    }
  }
  demand(changes.done, "a difference has bytes to spare");
}

export class DifferenceWriter {
  readonly #slots: { channel: number; bytes: Uint8Array }[] = [];
  /** The one that a note takes if none suits it. */
  #nextSlot = 0;

  /** Nothing if the note is too large. A note is compared only with its own channel's. */
  write(channel: number, note: NoteT): DifferenceT | undefined {
    const bytes = pack(note);
    const size = bytes.length;
    if (size > maxSlotBytes) return undefined;
    let slot = this.#slots.findIndex((s) => s.channel === channel && s.bytes.length === size);
    let out = [slot];
    if (slot < 0) {
      slot = this.#nextSlot;
      this.#nextSlot = (slot + 1) % slotCount;
      this.#slots[slot] = { channel, bytes: new Uint8Array(size) };
      out = [slot | newSizeFlag, size & 0xff, size >> 8];
    }
    appendChanges(bytes, this.#slots[slot].bytes, out);
    return new DifferenceT(out);
  }
}

export class DifferenceReader {
  readonly #slots = new Array<Uint8Array>(slotCount).fill(noBytes);

  /** Throws if the difference is malformed, or makes no note. */
  read({ bytes }: DifferenceT): NoteT {
    const changes = new Reader(Uint8Array.from(bytes));
    const [first] = changes.take(1);
    demand(first < 2 * slotCount, "a difference names no slot");
    if (first & newSizeFlag) {
      const [low, high] = changes.take(2);
      demand(low + 256 * high <= maxSlotBytes, "a difference's note is too large");
      this.#slots[first % slotCount] = new Uint8Array(low + 256 * high);
    }
    const held = this.#slots[first % slotCount];
    applyChanges(changes, held);
    return PackedNote.getRootAsNote(new CheckedBuffer(held)).unpack();
  }
}
