// One version of one entity. It never changes, so its decoded value is kept.
import { sameBytes, viewOf } from "../base/bytes.js";
import { hiddenIn, hide } from "../base/handle.js";
import { decodeField, decodeFixed } from "../schema/decode.js";
import type { Key } from "../schema/entity-type.js";
import { handleBytes, rowAt, type Field, type Type } from "../schema/type.js";
import { structKey } from "./key-order.js";

/** Values that do not fit in their handle, by the handle's offset. */
export type Blobs = ReadonlyMap<number, Uint8Array>;
export const longValue = 0xff;

export function storedIn(
  bytes: Uint8Array,
  start: number,
  blobs: Blobs | undefined,
  field: Field,
): Uint8Array | null {
  const at = start + field.offset;
  if (field.storage === "fixed") return bytes.subarray(at, at + field.size);
  const tag = bytes[at];
  if (tag === longValue) return blobs?.get(field.offset) ?? null;
  return tag === 0 ? null : bytes.subarray(at + 1, at + tag);
}

const rowKey = Symbol("mirrorbus.row");

export function rowOf(entity: object): Row {
  const row = hiddenIn(entity, rowKey) as Row | undefined;
  if (!row) throw new TypeError("that is not an entity from a mirror");
  return row;
}

export class Row {
  #value: object | undefined;

  constructor(
    readonly type: Type,
    readonly bytes: Uint8Array,
    readonly blobs: Blobs | undefined,
    readonly salt: number,
    /** Only a prediction has this. */
    readonly predictedId?: bigint,
  ) {}

  static predicted(type: Type, stored: (Uint8Array | null)[], id: bigint, cell: bigint): Row {
    const bytes = new Uint8Array(type.rowBytes);
    const blobs = new Map<number, Uint8Array>();
    viewOf(bytes).setBigUint64(rowAt.cell, cell, true);
    type.fields.forEach(({ storage, offset, absenceOffset }, i) => {
      const value = stored[i];
      if (!value && absenceOffset) bytes[absenceOffset] = 1;
      if (!value) return;
      if (storage === "fixed") {
        bytes.set(value, offset);
      } else {
        bytes[offset] = longValue;
        blobs.set(offset, value);
      }
    });
    return new Row(type, bytes, blobs, 0, id);
  }

  get cell(): bigint {
    return viewOf(this.bytes).getBigUint64(rowAt.cell, true);
  }

  get id(): bigint {
    if (this.predictedId !== undefined) return this.predictedId;
    const view = viewOf(this.bytes);
    const generation = (view.getUint32(rowAt.generation, true) + this.salt) >>> 0;
    return (BigInt(generation) << 32n) | BigInt(view.getUint32(rowAt.slot, true));
  }

  get key(): Key {
    if (this.type.key?.composite) return structKey(this.type.key, this.bytes, this.type.key.offset);
    return (this.type.key && decodeField(this.type.key, this.stored(this.type.key))) as Key;
  }

  /** The field may be of another version of the type. */
  stored(field: Field): Uint8Array | null {
    const own = this.type.byId.get(field.id);
    if (own && !this.lacks(own)) return storedIn(this.bytes, 0, this.blobs, own);
    return field.mayBeAbsent ? null : field.fallback;
  }

  private lacks({ absenceOffset }: Field): boolean {
    return absenceOffset !== 0 && this.bytes[absenceOffset] !== 0;
  }

  sameField(other: Row, field: Field): boolean {
    if (this.type === other.type && field.storage === "fixed") {
      const own = this.type.byId.get(field.id);
      if (!own) return true;
      if (!this.lacks(own) && !other.lacks(own)) return this.sameSpan(other, own.offset, own.size);
    }
    return sameBytes(this.stored(field), other.stored(field));
  }

  sameSpan(other: Row, at: number, size: number): boolean {
    for (let i = at; i < at + size; i++) if (this.bytes[i] !== other.bytes[i]) return false;
    return true;
  }

  /** The entity as `type` has it. A row is only ever read as one type. */
  value(type: Type): object {
    if (this.#value) return this.#value;
    const value: Record<string, unknown> = {};
    for (const field of type.fields) {
      const own = type === this.type ? field : this.type.byId.get(field.id);
      value[field.name] =
        own?.storage === "fixed" && !this.lacks(own)
          ? decodeFixed(field, this.bytes, own.offset)
          : decodeField(field, this.stored(field));
    }
    hide(value, rowKey, this);
    return (this.#value = value);
  }
}

export const fitsInHandle = (size: number) => size < handleBytes;
