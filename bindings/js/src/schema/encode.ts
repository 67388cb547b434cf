// JavaScript values to stored forms. An error names the path to the field at fault.
import { isBytes, noBytes, sameBytes, toUtf8, viewOf, Writer } from "../base/bytes.js";
import { invalid, MirrorbusError } from "../base/errors.js";
import { isAbsent } from "./absent.js";
import { componentsOf, packQuaternion } from "./quaternion.js";
import { Kind, maxDepth, scalarSizes, type Composite, type Field, type Quantiser } from "./type.js";

function wrong(path: string, wanted: string, value: unknown): Error {
  const shown =
    typeof value === "number" || typeof value === "bigint" || value == null
      ? String(value)
      : `a ${typeof value}`;
  return invalid(`${path} must be ${wanted}, not ${shown}`);
}

function membersOf(composite: Composite, value: unknown, path: string): Map<string, unknown> {
  if (typeof value !== "object" || value === null || Array.isArray(value))
    throw wrong(path, "an object", value);
  const members = new Map<string, unknown>(Object.entries(value));
  for (const name of members.keys()) {
    if (!composite.fields.some((field) => field.name === name))
      throw invalid(`${path} has no field ${name}`);
  }
  return members;
}

function elementsOf(value: unknown, path: string): ArrayLike<unknown> {
  if (Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value))
    return value as ArrayLike<unknown>;
  throw wrong(path, "an array", value);
}

function writeScalar(kind: Kind, value: unknown, out: DataView, at: number, path: string): void {
  if (kind === Kind.Bool) {
    if (typeof value !== "boolean") throw wrong(path, "a boolean", value);
    out.setUint8(at, Number(value));
  } else if (kind === Kind.Float || kind === Kind.Double) {
    if (typeof value !== "number") throw wrong(path, "a number", value);
    if (kind === Kind.Float) out.setFloat32(at, value, true);
    else out.setFloat64(at, value, true);
  } else {
    if (typeof value !== "bigint" && !Number.isSafeInteger(value))
      throw wrong(path, "an exact integer", value);
    const integer = BigInt(value as number | bigint);
    const size = scalarSizes[kind];
    const kept =
      kind % 2 === 1 ? BigInt.asIntN(8 * size, integer) : BigInt.asUintN(8 * size, integer);
    if (kept !== integer) throw wrong(path, `within the range of ${Kind[kind]}`, value);
    for (let i = 0; i < size; i++) out.setUint8(at + i, Number((integer >> BigInt(8 * i)) & 255n));
  }
}

function writeCode(
  field: Field,
  quantiser: Quantiser,
  value: unknown,
  out: DataView,
  at: number,
  path: string,
): void {
  if (value !== undefined && typeof value !== "number") throw wrong(path, "a number", value);
  const { scale, lowest, highest, size, least, most, clamp } = quantiser;
  const round = field.kind === Kind.Float ? Math.fround : Number;
  // A member that is left out takes the step nearest 0.
  const number = round(value ?? 0);
  if (value !== undefined && !clamp && !(number >= round(least) && number <= round(most))) {
    throw new MirrorbusError(
      "OutOfRange",
      `${path}: ${value} is out of range (${quantiser.minimum} to ${quantiser.maximum})`,
    );
  }
  const steps = number * scale || 0;
  const code = Math.floor(Math.min(Math.max(steps, lowest), highest) - lowest + 0.5);
  for (let i = 0; i < size; i++) out.setUint8(at + i, code >>> (8 * i));
}

/** The components of a quaternion, rounded to its members' type. */
function quaternionOf(field: Field, struct: Composite, value: unknown, path: string): number[] {
  const plain = viewOf(new Uint8Array(struct.size));
  writeFixed(field, null, value, plain, 0, path);
  return componentsOf(struct).map(({ offset, isDouble }) => {
    const number = isDouble ? plain.getFloat64(offset, true) : plain.getFloat32(offset, true);
    if (Number.isFinite(number)) return number;
    throw new MirrorbusError(
      "OutOfRange",
      `${path}: ${number} is out of range (a quaternion must be finite)`,
    );
  });
}

/** Returns where the next code goes, if it is quantised. A struct's members are 0 unless given. */
function writeFixed(
  field: Field,
  quantiser: Quantiser | null,
  value: unknown,
  out: DataView,
  at: number,
  path: string,
): number {
  if (!field.composite) {
    if (quantiser) writeCode(field, quantiser, value, out, at, path);
    else if (value !== undefined) writeScalar(field.kind, value, out, at, path);
    return at + (quantiser?.size ?? 0);
  }
  if (quantiser?.quaternion) {
    packQuaternion(quantiser, quaternionOf(field, field.composite, value, path), out, at);
    return at + field.size;
  }
  const members = membersOf(field.composite, value ?? {}, path);
  let next = at;
  for (const member of field.composite.fields) {
    const inner = `${path}.${member.name}`;
    const given = members.get(member.name);
    const elements = member.arrayLength && given !== undefined ? elementsOf(given, inner) : [given];
    const count = member.arrayLength || 1;
    if (given !== undefined && elements.length !== count)
      throw invalid(`${inner} must have ${count} elements`);
    for (let i = 0; i < count; i++) {
      const to = quantiser ? next : at + member.offset + i * member.size;
      next = writeFixed(member, quantiser, elements[i], out, to, inner);
    }
  }
  return next;
}

/** A fixed field, or a vector of such elements. */
function encodeFixed(field: Field, value: unknown, path: string): Uint8Array {
  const { vector, optional, quantiser, size } = field;
  const elements = vector ? elementsOf(value, path) : [value];
  if (vector && field.kind === Kind.Uint8 && isBytes(value)) return new Uint8Array(value);
  const bytes = new Uint8Array(elements.length * size);
  const out = viewOf(bytes);
  if (optional) bytes[0] = 1;
  for (let i = 0; i < elements.length; i++)
    writeFixed(field, quantiser, elements[i], out, i * size + Number(optional), path);
  return bytes;
}

function encodeOne(
  { kind, composite }: Field,
  value: unknown,
  path: string,
  depth: number,
): Uint8Array {
  if (!composite) {
    if (typeof value !== "string") throw wrong(path, "a string", value);
    return toUtf8(value);
  }
  const out = new Writer();
  if (kind === Kind.Table) {
    encodeTable(composite, value, path, depth).forEach((stored, i) => {
      const field = composite.fields[i];
      if (stored ? !sameBytes(stored, field.fallback) : field.mayBeAbsent)
        out.varint(field.id).sized(stored ?? noBytes);
    });
  } else if (value != null) {
    const choice = value as { kind?: unknown; value?: unknown };
    const member = composite.fields.find((field) => field.name === choice.kind);
    if (!member) throw invalid(`${path}.kind must name a member of ${composite.name}`);
    out.add([member.id]).add(encodeField(member, choice.value, `${path}.value`, depth) ?? noBytes);
  }
  return out.finish();
}

/** `undefined` gives the default, and `null` no value. Either makes a struct absent, if it may be. */
export function encodeField(
  field: Field,
  value: unknown,
  path = field.name,
  depth = 1,
): Uint8Array | null {
  if (field.mayBeAbsent && value == null) return null;
  if (field.mayBeAbsent && isAbsent(value)) {
    // It may have been changed in place since it was read.
    const stored = encodeFixed(field, value, path);
    return sameBytes(stored, field.fallback) ? null : stored;
  }
  if (value == null) {
    if (field.required && field.storage !== "fixed" && !field.fallback)
      throw invalid(`${path} is required`);
    if (value === undefined || field.optional || field.storage !== "fixed") return field.fallback;
    throw wrong(path, "given a value", value);
  }
  if (field.storage === "fixed" || field.storage === "vector")
    return encodeFixed(field, value, path);
  if (!field.vector) return encodeOne(field, value, path, depth);
  const out = new Writer();
  Array.from(elementsOf(value, path)).forEach((element, i) =>
    out.sized(encodeOne(field, element, `${path}[${i}]`, depth)),
  );
  return out.finish();
}

/** The stored form of each field. One that is not given comes from `kept`, if there is that. */
export function encodeTable(
  table: Composite,
  value: unknown,
  path = table.name,
  depth = 0,
  kept?: (field: Field) => Uint8Array | null,
): (Uint8Array | null)[] {
  if (depth >= maxDepth) throw invalid(`${table.name} is nested over ${maxDepth} tables deep`);
  const members = membersOf(table, value, path);
  return table.fields.map((field) => {
    const given = members.get(field.name);
    return kept && given === undefined
      ? kept(field)
      : encodeField(field, given, `${path}.${field.name}`, depth + 1);
  });
}
