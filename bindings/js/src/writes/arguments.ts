// The `fields` of an input or a mutation.
import { viewOf, Writer } from "../bytes.js";
import { xxh3 } from "../hash.js";
import type { Field, Type } from "../schema/type.js";

function writeShape(
  { kind, vector, optional, quantiser, arrayLength, composite, storage }: Field,
  out: Writer,
): Writer {
  out.add([
    kind,
    Number(vector) + 2 * Number(optional) + (quantiser ? 4 : 0),
    arrayLength & 255,
    arrayLength >> 8,
  ]);
  if (quantiser) {
    const bytes = new Uint8Array(24);
    [quantiser.minimum, quantiser.maximum, quantiser.precision].forEach((value, i) => {
      viewOf(bytes).setFloat64(8 * i, value, true);
    });
    out.add(bytes);
  }
  if (storage !== "nested") for (const member of composite?.fields ?? []) writeShape(member, out);
  return out;
}

const shapeHashes = new WeakMap<Field, number>();

export function encodeArguments(type: Type, stored: readonly (Uint8Array | null)[]): Uint8Array {
  const out = new Writer();
  type.fields.forEach((field, i) => {
    const hash =
      shapeHashes.get(field) ??
      Number(xxh3(writeShape(field, new Writer()).finish()) & 0xffffffffn);
    const value = stored[i];
    shapeHashes.set(field, hash);
    out
      .varint(field.id)
      .varint(hash)
      .varint(value ? 2 * value.length + 1 : 0)
      .add(value ?? []);
  });
  return out.finish();
}
