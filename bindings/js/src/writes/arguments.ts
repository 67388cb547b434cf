// The `fields` of an input or a mutation.
import { sameBytes, Writer } from "../base/bytes.js";
import { MapWrite } from "../schema/builtin_mirrorbus.js";
import type { Field, Type } from "../schema/type.js";
import { hash32, outlineOf, writeShape } from "./outline.js";

// An outline travels as a field with this id, which no schema can have.
const outlineId = 0xffff;
// So does the moment that the mirror shows.
const momentId = 0xfffe;
const shapeHashes = new WeakMap<Field, number>();

export function shapeHashOf(field: Field): number {
  const hash = shapeHashes.get(field) ?? hash32(writeShape(field, new Writer()).finish());
  shapeHashes.set(field, hash);
  return hash;
}

export function encodeArguments(
  type: Type,
  stored: readonly (Uint8Array | null)[],
  moment?: bigint,
): Uint8Array {
  const out = new Writer();
  const append = (id: number, hash: number, value: Uint8Array | null) =>
    out
      .varint(id)
      .varint(hash)
      .varint(value ? 2 * value.length + 1 : 0)
      .add(value ?? []);
  if (moment !== undefined) append(momentId, 0, new Uint8Array(BigInt64Array.of(moment).buffer));
  type.fields.forEach((field, i) => {
    // An application's type sends every field. A write to a map leaves out those it does not need.
    if (type === MapWrite.type && sameBytes(stored[i], field.fallback)) return;
    append(field.id, shapeHashOf(field), stored[i]);
  });
  const outline = outlineOf(type, stored);
  if (outline) append(outlineId, 0, outline);
  return out.finish();
}
