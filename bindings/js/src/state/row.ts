// One version of one entity. Its value never changes, so its decoded form is kept.
import { copyOf, noBytes, sameBytes } from "../base/bytes.js";
import { decodeField } from "../schema/decode.js";
import type { Key } from "../schema/entity-type.js";
import { handleBytes, rowAt, type Field, type Type } from "../schema/type.js";
import { rangesThatChanged, type ElementRange } from "./element-ranges.js";
import { EntityBuilder } from "./entity-builder.js";
import { structKey } from "./key-order.js";
import { LongValue } from "./long-value.js";
import { RowMemory } from "./row-memory.js";

/** Values that do not fit in their handle, by the handle's offset. */
export type Blobs = ReadonlyMap<number, LongValue>;
export const longValue = 0xff;
export const fitsInHandle = (size: number) => size < handleBytes;

/** The next frame may change the bytes that this gives. */
export function storedIn(
  bytes: Uint8Array,
  start: number,
  blobs: Blobs | undefined,
  field: Field,
): Uint8Array | null {
  const at = start + field.offset;
  if (field.storage === "fixed") return bytes.subarray(at, at + field.size);
  const tag = bytes[at];
  if (tag === longValue) return blobs?.get(field.offset)?.borrow() ?? null;
  return tag === 0 ? null : bytes.subarray(at + 1, at + tag);
}

// A buffer for each copy of a row would cost more than all the rest of a change, so they share slabs.
const slabBytes = 32768;
let slab = new RowMemory(0);
let slabUsed = 0;

const idBytes = new DataView(new ArrayBuffer(8));

/** It reads its table's own memory, until the table is about to change that and calls `detach`. */
export class Row {
  #memory: RowMemory;
  #at: number;
  #value: object | undefined;

  constructor(
    readonly type: Type,
    memory: RowMemory,
    at: number,
    private readonly blobs: Blobs | undefined,
    private readonly salt: number,
    /** Only a prediction has this. */
    readonly predictedId?: bigint,
  ) {
    this.#memory = memory;
    this.#at = at;
  }

  static predicted(type: Type, stored: (Uint8Array | null)[], id: bigint, cell: bigint): Row {
    const memory = new RowMemory(type.rowBytes);
    const { bytes } = memory;
    const blobs = new Map<number, LongValue>();
    memory.view.setBigUint64(rowAt.cell, cell, true);
    type.fields.forEach(({ storage, offset, absenceOffset }, i) => {
      const value = stored[i];
      if (!value && absenceOffset) bytes[absenceOffset] = 1;
      if (!value) return;
      if (storage === "fixed") {
        bytes.set(value, offset);
      } else {
        bytes[offset] = longValue;
        blobs.set(offset, new LongValue(value));
      }
    });
    return new Row(type, memory, 0, blobs, 0, id);
  }

  /** Where it starts in its memory. */
  get at(): number {
    return this.#at;
  }

  get cell(): bigint {
    return this.#memory.view.getBigUint64(this.#at + rowAt.cell, true);
  }

  get id(): bigint {
    if (this.predictedId !== undefined) return this.predictedId;
    idBytes.setInt32(0, this.#word(rowAt.slot), true);
    idBytes.setInt32(4, this.#word(rowAt.generation) + this.salt, true);
    return idBytes.getBigUint64(0, true);
  }

  get key(): Key {
    const { key } = this.type;
    if (key?.composite) return structKey(key, this.#memory.bytes, this.#at + key.offset);
    return (key && decodeField(key, this.#borrow(key))) as Key;
  }

  /** Its bytes have been copied to there. */
  moveTo(memory: RowMemory, at: number): void {
    this.#memory = memory;
    this.#at = at;
  }

  /** Takes a copy of its bytes. */
  detach(): void {
    const count = (this.type.rowBytes + 3) >> 2;
    if (slabUsed + count > slab.words.length) {
      slab = new RowMemory(Math.max(slabBytes, 4 * count));
      slabUsed = 0;
    }
    const source = this.#memory.words;
    const from = this.#at >> 2;
    const target = slab.words;
    const to = slabUsed;
    for (let i = 0; i < count; i++) target[to + i] = source[from + i];
    slabUsed += count;
    this.moveTo(slab, 4 * to);
  }

  /** Bytes that never change. Here and below, the field may be of another version of the type. */
  stored(field: Field): Uint8Array | null {
    const long = this.#long(field);
    if (long) return long.keep();
    const bytes = this.#borrow(field);
    return bytes && copyOf(bytes);
  }

  decode(field: Field): unknown {
    const long = this.#long(field);
    return long ? long.decode(field) : decodeField(field, this.#borrow(field));
  }

  sameGeneration(other: Row): boolean {
    return this.#word(rowAt.generation) === other.#word(rowAt.generation);
  }

  sameField(other: Row, field: Field): boolean {
    if (this.type === other.type && field.storage === "fixed") {
      const own = this.type.byId.get(field.id);
      if (!own) return true;
      if (!this.#lacks(own) && !other.#lacks(own))
        return this.#sameSpan(other, own.offset, own.size);
    }
    const [long, otherLong] = [this.#long(field), other.#long(field)];
    if (long && otherLong) return long.equals(otherLong);
    return sameBytes(this.#borrow(field), other.#borrow(field));
  }

  /** For two rows of one table. Long values are compared by their lengths and block sums. */
  sameWords(other: Row): boolean {
    const ours = this.#memory.words;
    const theirs = other.#memory.words;
    const shift = (other.#at - this.#at) >> 2;
    const end = (this.#at + this.type.rowBytes + 3) >> 2;
    for (let i = (this.#at + rowAt.cell) >> 2; i < end; i++)
      if (ours[i] !== theirs[i + shift]) return false;
    return true;
  }

  /** Whether the cell is the same, and every field that `type` has. */
  sameEntity(other: Row, type: Type): boolean {
    if (!this.#sameSpan(other, rowAt.cell, 8)) return false;
    for (const field of type.fields) if (!this.sameField(other, field)) return false;
    return true;
  }

  /** For a field with vector storage. With no earlier row, every element has changed. */
  rangesChangedSince(before: Row | undefined, field: Field): ElementRange[] {
    const [long, oldLong] = [this.#long(field), before && before.#long(field)];
    if (long && oldLong) return long.rangesChangedSince(oldLong, field.size);
    const shown = (row: Row | undefined) =>
      (row && (row.#borrow(field) ?? field.fallback)) ?? noBytes;
    return rangesThatChanged(shown(before), shown(this), field.size);
  }

  /** The entity as `type` has it. A row is only ever read as one type. */
  value(type: Type): object {
    if (this.#value) return this.#value;
    const inCell = (this.#word(rowAt.cell) | this.#word(rowAt.cell + 4)) !== 0;
    const identity = inCell ? (this.cell << 64n) | this.id : this.id;
    const builder = EntityBuilder.of(this.type, type);
    return (this.#value = builder.build(this.#memory, this.#at, identity, this));
  }

  #word(offset: number): number {
    return this.#memory.words[(this.#at + offset) >> 2];
  }

  #lacks({ absenceOffset }: Field): boolean {
    return absenceOffset !== 0 && this.#memory.bytes[this.#at + absenceOffset] !== 0;
  }

  #long(field: Field): LongValue | undefined {
    const own = this.blobs && this.type.byId.get(field.id);
    return own && this.blobs.get(own.offset);
  }

  #borrow(field: Field): Uint8Array | null {
    const own = this.type.byId.get(field.id);
    if (own && !this.#lacks(own)) return storedIn(this.#memory.bytes, this.#at, this.blobs, own);
    return field.mayBeAbsent ? null : field.fallback;
  }

  #sameSpan(other: Row, offset: number, size: number): boolean {
    const ours = this.#memory.bytes;
    const theirs = other.#memory.bytes;
    for (let i = offset; i < offset + size; i++)
      if (ours[this.#at + i] !== theirs[other.#at + i]) return false;
    return true;
  }
}
