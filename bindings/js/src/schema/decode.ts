// Stored forms to JavaScript values. Decoding a nested value also checks it.
import { copyOf, fromUtf8, noBytes, Reader } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import { asAbsent } from "./absent.js";
import { unpackQuaternion } from "./quaternion.js";
import { Kind, maxDepth, scalarSizes, type Composite, type Field, type Quantiser } from "./type.js";

// By Kind. Stored forms are little-endian, as is every platform that runs JavaScript today.
const arrays = [
  null,
  Int8Array,
  Uint8Array,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  BigInt64Array,
  BigUint64Array,
  Float32Array,
  Float64Array,
] as const;

const scratch = new Uint8Array(8);
const scratchView = new DataView(scratch.buffer);

function decodeScalar(kind: Kind, bytes: Uint8Array, at: number): unknown {
  for (let i = scalarSizes[kind] - 1; i >= 0; i--) scratch[i] = bytes[at + i];
  switch (kind) {
    case Kind.Bool:
      return scratch[0] !== 0;
    case Kind.Int8:
      return scratchView.getInt8(0);
    case Kind.Uint8:
      return scratch[0];
    case Kind.Int16:
      return scratchView.getInt16(0, true);
    case Kind.Uint16:
      return scratchView.getUint16(0, true);
    case Kind.Int32:
      return scratchView.getInt32(0, true);
    case Kind.Uint32:
      return scratchView.getUint32(0, true);
    case Kind.Int64:
      return scratchView.getBigInt64(0, true);
    case Kind.Uint64:
      return scratchView.getBigUint64(0, true);
    case Kind.Float:
      return scratchView.getFloat32(0, true);
    default:
      return scratchView.getFloat64(0, true);
  }
}

/** A float, or a struct of them, from numbers that come in order. */
function fromFloats(field: Field, nextFloat: () => number): unknown {
  if (!field.composite) return field.kind === Kind.Float ? Math.fround(nextFloat()) : nextFloat();
  const struct: Record<string, unknown> = {};
  for (const member of field.composite.fields) {
    struct[member.name] = member.arrayLength
      ? listFrom(member, member.arrayLength, () => fromFloats(member, nextFloat))
      : fromFloats(member, nextFloat);
  }
  return struct;
}

function decodeQuantised(
  field: Field,
  quantiser: Quantiser,
  bytes: Uint8Array,
  at: number,
): unknown {
  if (quantiser.quaternion) {
    const components = unpackQuaternion(quantiser, bytes, at);
    let next = 0;
    return fromFloats(field, () => components[next++]);
  }
  return fromFloats(field, () => {
    let code = 0;
    for (let i = 0; i < quantiser.size; i++) code += bytes[at++] * 256 ** i;
    return (quantiser.lowest + code) / quantiser.scale;
  });
}

function listFrom(field: Field, length: number, element: (index: number) => unknown): unknown {
  const list = Array.from({ length }, (_, i) => element(i));
  if (field.kind === Kind.Float) return Float32Array.from(list as number[]);
  return field.kind === Kind.Double ? Float64Array.from(list as number[]) : list;
}

function decodeElements(field: Field, bytes: Uint8Array): unknown {
  demand(bytes.length % field.size === 0, "a vector has part of an element");
  const Typed = field.quantiser ? null : arrays.at(field.kind);
  if (Typed) return new Typed(copyOf(bytes).buffer as ArrayBuffer);
  return listFrom(field, bytes.length / field.size, (i) =>
    decodeFixed(field, bytes, i * field.size),
  );
}

/** A fixed field, or one element of a vector or an array. */
export function decodeFixed(field: Field, bytes: Uint8Array, at: number): unknown {
  if (field.optional && bytes[at++] === 0) return null;
  if (field.quantiser) return decodeQuantised(field, field.quantiser, bytes, at);
  if (!field.composite) return decodeScalar(field.kind, bytes, at);
  const struct: Record<string, unknown> = {};
  for (const member of field.composite.fields) {
    const from = at + member.offset;
    struct[member.name] = member.arrayLength
      ? decodeElements(member, bytes.subarray(from, from + member.arrayLength * member.size))
      : decodeFixed(member, bytes, from);
  }
  return struct;
}

/** What a field of a nested table holds, given its bytes there. An absent struct has none. */
export function nestedField(field: Field, bytes: Uint8Array | undefined): Uint8Array | null {
  if (bytes?.length !== 0 || field.kind !== Kind.Struct || field.vector)
    return bytes ?? field.fallback;
  return field.mayBeAbsent ? null : field.fallback;
}

function decodeTable(table: Composite, bytes: Uint8Array, depth: number): unknown {
  demand(depth < maxDepth, "tables are nested too deep");
  const stored = new Map<number, Uint8Array>();
  for (let reader = new Reader(bytes), last = -1; !reader.done;) {
    const id = reader.varint();
    demand(id > last, "a table's fields are out of order");
    stored.set((last = id), reader.take(reader.varint()));
  }
  const value: Record<string, unknown> = {};
  for (const field of table.fields)
    value[field.name] = decodeField(field, nestedField(field, stored.get(field.id)), depth + 1);
  return value;
}

function decodeOne({ kind, composite }: Field, bytes: Uint8Array, depth: number): unknown {
  if (!composite) return fromUtf8(bytes);
  if (kind === Kind.Table) return decodeTable(composite, bytes, depth);
  const member = composite.byId.get(bytes[0]);
  return member
    ? { kind: member.name, value: decodeField(member, bytes.subarray(1), depth) }
    : null;
}

/** `depth` counts the tables around the field. */
export function decodeField(field: Field, stored: Uint8Array | null, depth = 1): unknown {
  const bytes = stored ?? field.fallback ?? (field.required ? noBytes : null);
  if (!bytes) return null;
  if (field.storage === "fixed") {
    demand(bytes.length === field.size, "a value has the wrong size");
    const value = decodeFixed(field, bytes, 0);
    return !stored && field.mayBeAbsent ? asAbsent(value as object) : value;
  }
  if (field.storage === "vector") return decodeElements(field, bytes);
  if (!field.vector) return decodeOne(field, bytes, depth);
  const list = [];
  for (const reader = new Reader(bytes); !reader.done;)
    list.push(decodeOne(field, reader.take(reader.varint()), depth));
  return list;
}
