// One collection's entities, kept as the bytes that are hashed. Nothing is decoded until it is read.
import { copyOf, viewOf } from "../base/bytes.js";
import { blockSum, xxh3InPlace } from "../base/hash.js";
import { decodeField, decodeFixed } from "../schema/decode.js";
import type { Key } from "../schema/entity-type.js";
import { handleBytes, rowAt, type Field, type Type } from "../schema/type.js";
import { compareKeys, lowerBound, structKey } from "./key-order.js";
import type { Departure } from "./removal-cause.js";
import { fitsInHandle, longValue, Row, storedIn, type Blobs } from "./row.js";

export interface TouchedSlot {
  before: Row | undefined;
  departure?: Departure;
}

const cellWord = rowAt.cell >> 2;
const slotWord = rowAt.slot >> 2;
const generationWord = rowAt.generation >> 2;
// Beyond this many changes in a frame, sorting the keys again is cheaper than keeping them sorted.
const maxSortedEdits = 256;

// A buffer for each copy of a row would cost more than all the rest of a change, so they share slabs.
const slabWords = 512;
let slab = new Int32Array(0);
let slabBuffer = slab.buffer;
let slabUsed = 0;

function snapshot(words: Int32Array, from: number, count: number): Uint8Array {
  if (slabUsed + count > slab.length) {
    slab = new Int32Array(Math.max(slabWords, count));
    slabBuffer = slab.buffer;
    slabUsed = 0;
  }
  for (let i = 0; i < count; i++) slab[slabUsed + i] = words[from + i];
  slabUsed += count;
  return new Uint8Array(slabBuffer, 4 * (slabUsed - count), 4 * count);
}

/** Rows lie close together whatever their slots are. A `place` is a row's number. */
export class Table {
  size = 0;
  /** By slot, what each entity was before it was first touched. Kept only if someone listens. */
  journal: Map<number, TouchedSlot> | undefined;
  bytes = new Uint8Array(0);
  view = viewOf(this.bytes);
  readonly stride: number;

  readonly #strideWords: number;
  #words = new Int32Array(0);
  /** By slot: the place plus 1. */
  #places = new Int32Array(0);
  #isDirty = new Uint8Array(0);
  readonly #dirty: number[] = [];
  readonly #free: number[] = [];
  readonly #blobs = new Map<number, Blobs>();
  readonly #rows: (Row | undefined)[] = [];
  #digest = 0n;
  // Both are built on first use.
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

  get slots(): number {
    return this.#places.length;
  }

  /** -1 if the slot is empty. */
  placeOf(slot: number): number {
    return slot < this.#places.length ? this.#places[slot] - 1 : -1;
  }

  generationAt(place: number): number {
    return this.#words[place * this.#strideWords + generationWord] >>> 0;
  }

  cellAt(place: number): bigint {
    return this.#wideAt(place * this.#strideWords + cellWord);
  }

  stored(place: number, field: Field): Uint8Array | null {
    return storedIn(this.bytes, place * this.stride, this.#blobs.get(place), field);
  }

  row(slot: number): Row | undefined {
    const place = this.placeOf(slot);
    if (place < 0) return undefined;
    return (this.#rows[place] ??= new Row(
      this.type,
      snapshot(this.#words, place * this.#strideWords, this.#strideWords),
      this.#blobs.get(place),
      this.salt,
    ));
  }

  *[Symbol.iterator](): Generator<Row> {
    for (let slot = 0; slot < this.slots; slot++) {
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

  /** Call it before writing to a row. */
  touch(slot: number, place: number): void {
    if (this.journal && !this.journal.has(slot))
      this.journal.set(slot, { before: this.row(slot), departure: undefined });
    this.#rows[place] = undefined;
    this.#markDirty(place);
  }

  /** Gives an empty slot a row of zeros. Call `indexKey` once it is filled. */
  insert(slot: number, generation: number, cell: bigint): number {
    const place = this.#free.pop() ?? this.#addPlace();
    this.touch(slot, place);
    if (slot >= this.#places.length) {
      const places = new Int32Array(Math.max(64, slot + 1 + (slot >> 1)));
      places.set(this.#places);
      this.#places = places;
    }
    this.#places[slot] = place + 1;
    const word = place * this.#strideWords;
    if (cell !== 0n) {
      this.#words[word + cellWord] = Number(cell & 0xffffffffn);
      this.#words[word + cellWord + 1] = Number(cell >> 32n);
    }
    this.#words[word + slotWord] = slot;
    this.#words[word + generationWord] = generation;
    this.size++;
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
    this.touch(slot, place);
    const touch = this.journal?.get(slot);
    if (touch && touch.departure !== "destroyed") touch.departure = departure;
    if (this.#byKey?.size === this.size) {
      const key = this.#keyAt(place);
      this.#byKey.delete(key);
      this.#editSorted()?.splice(lowerBound(this.sortedKeys(), key), 1);
    } else {
      // After a gap two entities may share a key, and the other must then be found again.
      this.#byKey = this.#sorted = undefined;
    }
    this.bytes.fill(0, place * this.stride + rowAt.cell, (place + 1) * this.stride);
    this.#blobs.delete(place);
    this.#places[slot] = 0;
    this.#free.push(place);
    this.size--;
  }

  /** For a field of variable size. */
  write(place: number, field: Field, value: Uint8Array | null): void {
    const at = place * this.stride + field.offset;
    const long = value && !fitsInHandle(value.length) ? copyOf(value) : null;
    if (long || this.bytes[at] === longValue) {
      // Earlier versions of the row share the old map.
      const blobs = new Map(this.#blobs.get(place));
      if (long) blobs.set(field.offset, long);
      else blobs.delete(field.offset);
      this.#blobs.set(place, blobs);
    }
    this.bytes.fill(0, at, at + handleBytes);
    if (long) {
      const handle = viewOf(this.bytes.subarray(at, at + handleBytes));
      handle.setUint8(0, longValue);
      handle.setUint32(4, long.length, true);
      handle.setBigUint64(8, blockSum(long), true);
    } else if (value) {
      this.bytes[at] = value.length + 1;
      this.bytes.set(value, at + 1);
    }
  }

  /** Hashes what was touched since the last call. */
  digest(): bigint {
    const words = this.#words;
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

  /** Forgets every hash, so that the next digest comes from the values alone. */
  rehash(): void {
    this.#digest = 0n;
    for (let place = 0; place < this.#rows.length; place++) {
      this.bytes.fill(0, place * this.stride, place * this.stride + rowAt.cell);
      for (const field of this.#blobs.has(place) ? this.type.fields : []) {
        const long = this.#blobs.get(place)?.get(field.offset);
        if (long) this.write(place, field, long);
      }
      this.#markDirty(place);
    }
  }

  rangeDigests(span: number): BigUint64Array {
    this.digest();
    const digests = new BigUint64Array(Math.ceil(this.slots / span));
    for (let slot = 0; slot < this.slots; slot++) {
      const place = this.placeOf(slot);
      if (place >= 0) digests[Math.floor(slot / span)] += this.#wideAt(place * this.#strideWords);
    }
    return digests;
  }

  #wideAt(word: number): bigint {
    return (BigInt(this.#words[word + 1] >>> 0) << 32n) | BigInt(this.#words[word] >>> 0);
  }

  #markDirty(place: number): void {
    if (this.#isDirty[place]) return;
    this.#isDirty[place] = 1;
    this.#dirty.push(place);
  }

  #addPlace(): number {
    const place = this.#rows.push(undefined) - 1;
    if (place === this.#isDirty.length) {
      const room = Math.max(4, 2 * place);
      const bytes = new Uint8Array(room * this.stride);
      const isDirty = new Uint8Array(room);
      bytes.set(this.bytes);
      isDirty.set(this.#isDirty);
      this.bytes = bytes;
      this.view = viewOf(bytes);
      this.#words = new Int32Array(bytes.buffer);
      this.#isDirty = isDirty;
    }
    return place;
  }

  #keyAt(place: number): Key {
    const { key } = this.type;
    if (key?.composite) return structKey(key, this.bytes, place * this.stride + key.offset);
    if (key?.storage === "fixed")
      return decodeFixed(key, this.bytes, place * this.stride + key.offset) as Key;
    return (key && decodeField(key, this.stored(place, key))) as Key;
  }

  #index(): Map<Key, number> {
    if (this.#byKey) return this.#byKey;
    const index = new Map<Key, number>();
    for (let slot = 0; slot < this.slots; slot++) {
      const place = this.placeOf(slot);
      if (place >= 0) index.set(this.#keyAt(place), slot);
    }
    return (this.#byKey = index);
  }

  #editSorted(): Key[] | undefined {
    if (++this.#sortedEdits > maxSortedEdits) this.#sorted = undefined;
    return this.#sorted;
  }
}
