// One version of a value that does not fit in its row.
//
// A small patch is written in place, and the older version keeps only the bytes that it replaced.
// Once those add up to the value's size, the next patch makes a copy. So an old version that someone
// keeps holds on to about twice the value's size, however many versions follow it.
import { copyOf, noBytes, sameBytes } from "../base/bytes.js";
import { blockBytes, blockSum } from "../base/hash.js";
import { decodeField } from "../schema/decode.js";
import type { Field } from "../schema/type.js";
import { ElementRanges, rangesThatChanged, type ElementRange } from "./element-ranges.js";

/** Part of a patch. A patch's runs are ascending, and none is empty or overlaps another. */
export interface Run {
  at: number;
  bytes: Uint8Array;
}

/** Roughly the memory that a version, or a run, takes beside its bytes. */
const objectBytes = 256;

/** A new value: the one held, cut or extended to `size`, with the runs written. */
export function withRuns(held: Uint8Array | null, size: number, runs: readonly Run[]): Uint8Array {
  const value = new Uint8Array(size);
  if (held) value.set(held.subarray(0, size));
  for (const { at, bytes } of runs) value.set(bytes, at);
  return value;
}

/** The part of a block sum that comes from the blocks of the runs, and those from `tail` on. */
function sumOfTouched(value: Uint8Array, runs: readonly Run[], tail: number): bigint {
  let sum = 0n;
  let done = 0;
  for (const { at, bytes } of runs) {
    const first = Math.max(done, Math.floor(at / blockBytes));
    done = Math.min(tail, Math.ceil((at + bytes.length) / blockBytes));
    if (first < done) sum += blockSum(value, first, done);
  }
  return sum + blockSum(value, tail);
}

export class LongValue {
  readonly length: number;
  /** Empty once `#next` has taken them. */
  #bytes: Uint8Array;
  #next: LongValue | undefined;
  /** The runs that turn `#next` into this version. */
  #undo: readonly Run[] = [];
  /** How much more memory the older versions of these bytes may take. */
  #undoRoom: number;
  #sum: bigint | undefined;
  #decoded: unknown;

  /** It takes the bytes over. */
  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
    this.length = this.#undoRoom = bytes.length;
  }

  get sum(): bigint {
    return (this.#sum ??= blockSum(this.borrow()));
  }

  forgetSum(): void {
    this.#sum = undefined;
  }

  /** The bytes, which the next patch may change. */
  borrow(): Uint8Array {
    if (!this.#next) return this.#bytes;
    const undos = [this.#undo];
    let newest = this.#next;
    for (; newest.#next; newest = newest.#next) undos.push(newest.#undo);
    return withRuns(newest.#bytes, this.length, undos.reverse().flat());
  }

  /** The bytes, which will never change. */
  keep(): Uint8Array {
    this.#undoRoom = 0;
    return this.borrow();
  }

  /** The application's own copy. Versions of an entity share it until the field changes. */
  decode(field: Field): unknown {
    // Older versions lead to this one, so it must not hold a whole value once it is replaced.
    if (this.#next) return decodeField(field, this.borrow());
    return (this.#decoded ??= decodeField(field, this.#bytes));
  }

  equals(other: LongValue): boolean {
    if (this === other) return true;
    if (this.#sum !== undefined && other.#sum !== undefined && this.#sum !== other.#sum)
      return false;
    return sameBytes(this.borrow(), other.borrow());
  }

  /** The next version. Call it only on the newest. */
  patched(size: number, runs: readonly Run[]): LongValue {
    const held = this.#bytes;
    const resized = size !== held.length;
    const replaced = (run: Run) => held.subarray(run.at, run.at + run.bytes.length);
    if (!resized && runs.every((run) => sameBytes(replaced(run), run.bytes))) return this;
    const tail = resized ? Math.floor(Math.min(size, held.length) / blockBytes) : Infinity;
    const untouched = this.sum - sumOfTouched(held, runs, tail);
    const cost = runs.reduce((sum, run) => sum + objectBytes + run.bytes.length, objectBytes);
    let next: LongValue;
    if (resized || cost > this.#undoRoom) {
      next = new LongValue(withRuns(held, size, runs));
    } else {
      this.#undo = runs.map((run) => ({ at: run.at, bytes: copyOf(replaced(run)) }));
      for (const { at, bytes } of runs) held.set(bytes, at);
      next = this.#next = new LongValue(held);
      next.#undoRoom = this.#undoRoom - cost;
      this.#bytes = noBytes;
      this.#decoded = undefined;
    }
    next.#sum = BigInt.asUintN(64, untouched + sumOfTouched(next.#bytes, runs, tail));
    return next;
  }

  rangesChangedSince(before: LongValue, elementSize: number): ElementRange[] {
    if (before === this) return [];
    const bytes = this.borrow();
    if (before.#next !== this) return rangesThatChanged(before.borrow(), bytes, elementSize);
    const ranges = new ElementRanges(elementSize);
    for (const run of before.#undo) ranges.addDiffering(run.bytes, bytes, run.at);
    return ranges.list;
  }
}
