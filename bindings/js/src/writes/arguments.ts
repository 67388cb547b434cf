// The `fields` of an input or a mutation.
import { Writer } from "../base/bytes.js";
import type { Field, Type } from "../schema/type.js";
import { hash32, outlineOf, writeShape } from "./outline.js";

// An outline travels as a field with this id, which no schema can have.
const outlineId = 0xffff;
const shapeHashes = new WeakMap<Field, number>();

export function encodeArguments(type: Type, stored: readonly (Uint8Array | null)[]): Uint8Array {
  const out = new Writer();
  const append = (id: number, hash: number, value: Uint8Array | null) =>
    out
      .varint(id)
      .varint(hash)
      .varint(value ? 2 * value.length + 1 : 0)
      .add(value ?? []);
  type.fields.forEach((field, i) => {
    const hash = shapeHashes.get(field) ?? hash32(writeShape(field, new Writer()).finish());
    shapeHashes.set(field, hash);
    append(field.id, hash, stored[i]);
  });
  const outline = outlineOf(type, stored);
  if (outline) append(outlineId, 0, outline);
  return out.finish();
}
