// One collection's entities, kept as the bytes that are hashed. Nothing is decoded until it is read.
import { copyOf } from "../base/bytes.js";
import { xxh3InPlace } from "../base/hash.js";
import { decodeField, decodeFixed } from "../schema/decode.js";
import type { Key } from "../schema/entity-type.js";
import { handleBytes, rowAt, type Field, type Type } from "../schema/type.js";
import { CellIndex } from "./cell-index.js";
import type { Journal } from "./journal.js";
import { compareKeys, lowerBound, structKey } from "./key-order.js";
import { LongValue, withRuns, type Run } from "./long-value.js";
import type { Departure } from "./removal-cause.js";
import { RowMemory } from "./row-memory.js";
import { fitsInHandle, longValue, Row, storedIn, type Blobs } from "./row.js";
import { SlotIndex } from "./slot-index.js";

const cellWord = rowAt.cell >> 2;
const slotWord = rowAt.slot >> 2;
const generationWord = rowAt.generation >> 2;
// Beyond this many changes in a frame, sorting the keys again is cheaper than keeping them sorted.
const maxSortedEdits = 256;
const leastRoom = 4;
/** Written to so that the compiler keeps reads whose only purpose is to fill the cache. */
const fetchSink = new Int32Array(1);

/**
 * Rows lie close together whatever their slots are. A `place` is a row's number, and holds until
 * `shrink`.
 */
export class Table {
  /** Kept only if someone listens. */
  journal: Journal | undefined;
  /** It is replaced when the table grows or shrinks. */
  memory = new RowMemory(0);
  readonly stride: number;

  readonly #strideWords: number;
  #places = new SlotIndex(leastRoom);
  readonly #dirty: number[] = [];
  #free: number[] = [];
  // These are by place.
  #isDirty = new Uint8Array(0);
  /** The journal's `round` in which it last heard of the row, or 0. */
  #journaled = new Float64Array(0);
  #blobs: (Blobs | undefined)[] = [];
  #rows: (Row | undefined)[] = [];
  #digest = 0n;
  // These are built on first use.
  #slots: Int32Array | undefined;
  #byCell: CellIndex | undefined;
  #byKey: Map<Key, number> | undefined;
  #sorted: Key[] | undefined;
  #sortedEdits = 0;

  constructor(
    readonly type: Type,
    readonly seed: number,
    readonly salt: number,
  ) {
    this.stride = (type.rowBytes + 3) & ~3;
    this.#strideWords = this.stride >> 2;
  }

  get size(): number {
    return this.#places.size;
  }

  /** Those that hold an entity now, ascending. */
  slots(): Iterable<number> {
    if (this.#slots) return this.#slots;
    const slots = new Int32Array(this.size);
    let count = 0;
    this.#places.forEach((slot) => (slots[count++] = slot));
    return (this.#slots = slots.sort());
  }

  /** -1 if the slot is empty. */
  placeOf(slot: number): number {
    return this.#places.placeOf(slot);
  }

  generationAt(place: number): number {
    return this.memory.words[place * this.#strideWords + generationWord] >>> 0;
  }

  cellAt(place: number): bigint {
    return this.memory.view.getBigUint64(place * this.stride + rowAt.cell, true);
  }

  longAt(place: number, field: Field): LongValue | undefined {
    return this.#blobs[place]?.get(field.offset);
  }

  row(slot: number): Row | undefined {
    const place = this.placeOf(slot);
    return place < 0 ? undefined : this.#rowAt(place);
  }

  *[Symbol.iterator](): Generator<Row> {
    for (const slot of this.slots()) {
      const row = this.row(slot);
      if (row) yield row;
    }
  }

  find(key: Key): Row | undefined {
    const slot = this.#index().get(key);
    return slot === undefined ? undefined : this.row(slot);
  }

  sortedKeys(): readonly Key[] {
    return (this.#sorted ??= [...this.#index().keys()].sort(compareKeys));
  }

  /** Call it before writing to rows. A place of -1 is passed over. */
  touchAll(slots: readonly number[], places: readonly number[]): void {
    // A loop this short lets the processor fetch many rows from memory at once.
    const { words } = this.memory;
    let fetched = 0;
    for (const place of places) {
      if (place < 0) continue;
      const word = place * this.#strideWords;
      fetched ^= words[word] ^ words[word + this.#strideWords - 1] ^ (this.#rows[place]?.at ?? 0);
    }
    fetchSink[0] = fetched;
    for (let i = 0; i < places.length; i++) if (places[i] >= 0) this.#touch(slots[i], places[i]);
  }

  /** Gives an empty slot a row of zeros. Call `indexKey` once it is filled. */
  insert(slot: number, generation: number, cellLow: number, cellHigh: number): number {
    const place = this.#free.pop() ?? this.#addPlace();
    this.journal?.insert(slot);
    this.#journaled[place] = this.journal?.round ?? 0;
    this.#markDirty(place);
    this.#places.add(slot, place);
    this.#slots = undefined;
    const { words } = this.memory;
    const word = place * this.#strideWords;
    words[word + cellWord] = cellLow;
    words[word + cellWord + 1] = cellHigh;
    words[word + slotWord] = slot;
    words[word + generationWord] = generation;
    this.#byCell?.add(this.cellAt(place), slot);
    return place;
  }

  indexKey(slot: number, place: number): void {
    if (!this.#byKey) return;
    const key = this.#keyAt(place);
    if (!this.#byKey.has(key))
      this.#editSorted()?.splice(lowerBound(this.sortedKeys(), key), 0, key);
    this.#byKey.set(key, slot);
  }

  remove(slot: number, departure?: Departure): void {
    const place = this.placeOf(slot);
    if (place < 0) return;
    this.#touch(slot, place);
    this.journal?.remove(slot, departure);
    this.#byCell?.delete(this.cellAt(place), slot);
    if (this.#byKey?.size === this.size) {
      const key = this.#keyAt(place);
      this.#byKey.delete(key);
      this.#editSorted()?.splice(lowerBound(this.sortedKeys(), key), 1);
    } else {
      // After a gap two entities may share a key, and the other must then be found again.
      this.#byKey = this.#sorted = undefined;
    }
    this.memory.bytes.fill(0, place * this.stride + rowAt.cell, (place + 1) * this.stride);
    this.#blobs[place] = undefined;
    this.#places.delete(place);
    this.#slots = undefined;
    this.#free.push(place);
  }

  removeRange(first: number, end: number): void {
    if (end - first <= this.size) {
      for (let slot = first; slot < end; slot++) this.remove(slot);
      return;
    }
    this.#places.forEach((slot) => {
      if (slot >= first && slot < end) this.remove(slot);
    });
  }

  /** Removes the entities of the cells that are outside the view, or among those entered. */
  changeView(view: ReadonlySet<bigint>, entered: ReadonlySet<bigint>): void {
    if (!this.#byCell) {
      this.#byCell = new CellIndex();
      for (const slot of this.slots()) this.#byCell.add(this.cellAt(this.placeOf(slot)), slot);
    }
    for (const slot of this.#byCell.unloaded(view, entered)) this.remove(slot);
  }

  /** For a field of variable size. */
  write(place: number, field: Field, value: Uint8Array | null): void {
    if (value && !fitsInHandle(value.length)) {
      this.#setLong(place, field, new LongValue(copyOf(value)));
      return;
    }
    this.#setLong(place, field, undefined);
    if (!value) return;
    const at = place * this.stride + field.offset;
    this.memory.bytes[at] = value.length + 1;
    this.memory.bytes.set(value, at + 1);
  }

  /** For a vector. It does nothing if the patch was made for another value. */
  patch(place: number, field: Field, size: number, runs: readonly Run[]): void {
    const held = this.#stored(place, field);
    if (size > runs.reduce((known, run) => known + run.bytes.length, held?.length ?? 0)) return;
    const long = this.longAt(place, field);
    if (long && !fitsInHandle(size)) this.#setLong(place, field, long.patched(size, runs));
    else this.write(place, field, withRuns(held, size, runs));
  }

  /** Gives back the memory of removed rows, once three quarters of the room is empty. */
  shrink(): void {
    if (this.#isDirty.length <= Math.max(leastRoom, 4 * this.size)) return;
    this.digest();
    const { stride } = this;
    const [old, journaled, blobs, rows] = [this.memory, this.#journaled, this.#blobs, this.#rows];
    const places = this.#places;
    this.#makeRoom(Math.max(leastRoom, 2 * places.size));
    [this.#blobs, this.#rows, this.#free] = [[], [], []];
    places.forEach((slot, from) => {
      const to = this.#rows.push(rows[from]) - 1;
      this.#blobs.push(blobs[from]);
      this.#journaled[to] = journaled[from];
      this.memory.bytes.set(old.bytes.subarray(from * stride, (from + 1) * stride), to * stride);
      rows[from]?.moveTo(this.memory, to * stride);
      this.#places.add(slot, to);
    });
  }

  /** Hashes what was touched since the last call. */
  digest(): bigint {
    const { words } = this.memory;
    // The halves are summed apart, in numbers that doubles hold exactly.
    let low = 0;
    let high = 0;
    for (const place of this.#dirty) {
      const word = place * this.#strideWords;
      low -= words[word] >>> 0;
      high = (high - words[word + 1]) | 0;
      if (words[word + generationWord] === 0) {
        words[word] = words[word + 1] = 0;
      } else {
        const from =
          (words[word + cellWord] | words[word + cellWord + 1]) === 0 ? slotWord : cellWord;
        xxh3InPlace(words, word + from, this.type.rowBytes - 4 * from, this.seed, word);
      }
      low += words[word] >>> 0;
      high = (high + words[word + 1]) | 0;
      this.#isDirty[place] = 0;
    }
    this.#dirty.length = this.#sortedEdits = 0;
    return (this.#digest = BigInt.asUintN(64, this.#digest + (BigInt(high) << 32n) + BigInt(low)));
  }

  /** The sum of the hashes in these cells of its view. */
  digestOfCells(cells: readonly bigint[]): bigint {
    this.digest();
    const { words } = this.memory;
    let low = 0;
    let high = 0;
    for (const cell of this.size > 0 ? cells : []) {
      for (const slot of this.#byCell?.slotsIn(cell) ?? []) {
        const word = this.placeOf(slot) * this.#strideWords;
        low += words[word] >>> 0;
        high = (high + words[word + 1]) | 0;
      }
    }
    return BigInt.asUintN(64, (BigInt(high) << 32n) + BigInt(low));
  }

  /** Forgets every hash, so that the next digest comes from the values alone. */
  rehash(): void {
    this.#digest = 0n;
    for (let place = 0; place < this.#rows.length; place++) {
      this.memory.bytes.fill(0, place * this.stride, place * this.stride + rowAt.cell);
      for (const field of this.#blobs[place] ? this.type.fields : []) {
        const long = this.longAt(place, field);
        long?.forgetSum();
        if (long) this.#setLong(place, field, long);
      }
      this.#markDirty(place);
    }
  }

  rangeDigests(span: number): BigUint64Array {
    this.digest();
    let end = 0;
    this.#places.forEach((slot) => (end = Math.max(end, slot + 1)));
    const digests = new BigUint64Array(Math.ceil(end / span));
    this.#places.forEach((slot, place) => {
      digests[Math.floor(slot / span)] += this.memory.view.getBigUint64(place * this.stride, true);
    });
    return digests;
  }

  #touch(slot: number, place: number): void {
    const { journal } = this;
    if (journal && this.#journaled[place] !== journal.round) {
      this.#journaled[place] = journal.round;
      journal.update(slot, this.#rowAt(place));
    }
    this.#rows[place]?.detach();
    this.#rows[place] = undefined;
    this.#markDirty(place);
  }

  #rowAt(place: number): Row {
    return (this.#rows[place] ??= new Row(
      this.type,
      this.memory,
      place * this.stride,
      this.#blobs[place],
      this.salt,
    ));
  }

  #stored(place: number, field: Field): Uint8Array | null {
    return storedIn(this.memory.bytes, place * this.stride, this.#blobs[place], field);
  }

  /** With no value, it leaves the field absent. */
  #setLong(place: number, { offset }: Field, long: LongValue | undefined): void {
    const { bytes, view } = this.memory;
    const at = place * this.stride + offset;
    if (long || bytes[at] === longValue) {
      // Earlier versions of the row share the old map.
      const blobs = new Map(this.#blobs[place]);
      if (long) blobs.set(offset, long);
      else blobs.delete(offset);
      this.#blobs[place] = blobs;
    }
    bytes.fill(0, at, at + handleBytes);
    if (!long) return;
    bytes[at] = longValue;
    view.setUint32(at + 4, long.length, true);
    view.setBigUint64(at + 8, long.sum, true);
  }

  #markDirty(place: number): void {
    if (this.#isDirty[place]) return;
    this.#isDirty[place] = 1;
    this.#dirty.push(place);
  }

  #addPlace(): number {
    const place = this.#rows.push(undefined) - 1;
    this.#blobs.push(undefined);
    if (place === this.#isDirty.length) {
      const [old, isDirty, journaled] = [this.memory, this.#isDirty, this.#journaled];
      const places = this.#places;
      this.#makeRoom(Math.max(leastRoom, 2 * place));
      this.memory.bytes.set(old.bytes);
      this.#isDirty.set(isDirty);
      this.#journaled.set(journaled);
      places.forEach((slot, i) => {
        this.#places.add(slot, i);
        this.#rows[i]?.moveTo(this.memory, i * this.stride);
      });
    }
    return place;
  }

  /** Starts with empty arrays for this many rows. */
  #makeRoom(rows: number): void {
    this.memory = new RowMemory(rows * this.stride);
    this.#places = new SlotIndex(rows);
    this.#isDirty = new Uint8Array(rows);
    this.#journaled = new Float64Array(rows);
  }

  #keyAt(place: number): Key {
    const { key } = this.type;
    if (key?.composite) return structKey(key, this.memory.bytes, place * this.stride + key.offset);
    if (key?.storage === "fixed")
      return decodeFixed(key, this.memory.bytes, place * this.stride + key.offset) as Key;
    return (key && decodeField(key, this.#stored(place, key))) as Key;
  }

  #index(): Map<Key, number> {
    if (this.#byKey) return this.#byKey;
    const index = new Map<Key, number>();
    for (const slot of this.slots()) index.set(this.#keyAt(this.placeOf(slot)), slot);
    return (this.#byKey = index);
  }

  #editSorted(): Key[] | undefined {
    if (++this.#sortedEdits > maxSortedEdits) this.#sorted = undefined;
    return this.#sorted;
  }
}
