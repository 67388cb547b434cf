// An outline tells the authority enough of a value's nested types to check them, and to keep the
// parts of stored values that this program does not know. See docs/reference/encoding.md.
import { Reader, toUtf8, viewOf, Writer } from "../base/bytes.js";
import { xxh3 } from "../base/hash.js";
import { nestedField } from "../schema/decode.js";
import { Kind, scalarSizes, type Composite, type Field, type Type } from "../schema/type.js";

export const hash32 = (bytes: Uint8Array) => Number(xxh3(bytes) & 0xffffffffn);

/** All that decides how a field's bytes are read, down to a table or a union. */
export function writeShape(
  { kind, vector, optional, quantiser, arrayLength, composite, storage }: Field,
  out: Writer,
): Writer {
  out.add([
    kind,
    Number(vector) + 2 * Number(optional) + (quantiser ? 4 : 0) + (quantiser?.quaternion ? 8 : 0),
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

type LinkedType = Composite | Map<string, bigint>;

/** Its items are places in `Outline.items`. */
interface Definition {
  number: number;
  /** The item that starts it, with a table's or a struct's fields. */
  start: number;
  /** By a union's tag, or by an enum's value. */
  choices: Map<bigint, number[]>;
}

const holdsTablesOrUnions = ({ kind }: Field) => kind === Kind.Table || kind === Kind.Union;

function writeMember(out: Writer, id: number, name: string, form: Uint8Array, link: number) {
  const hashes = new Uint8Array(6);
  viewOf(hashes).setUint32(0, hash32(toUtf8(name)), true);
  viewOf(hashes).setUint16(4, hash32(form), true);
  return out
    .varint(2 * id + 1)
    .add(hashes)
    .varint(link);
}

function loadInteger(kind: Kind, bytes: Uint8Array, at: number): bigint {
  const size = scalarSizes[kind];
  let bits = 0n;
  for (let i = size - 1; i >= 0; i--) bits = (bits << 8n) | BigInt(bytes[at + i]);
  return BigInt.asIntN(kind % 2 === 1 ? 8 * size : 64, bits);
}

/** Every item that an outline of one type can have. */
class Outline {
  readonly items: Writer[] = [new Writer().add([0, 0])];
  readonly #definitions = new Map<LinkedType, Definition>();

  constructor(type: Type) {
    for (const field of type.fields.filter(holdsTablesOrUnions))
      this.#writeField(this.items[0], field, false);
    // A map's iterator also gives the entries that are added on the way.
    for (const [linked, definition] of this.#definitions) this.#define(linked, definition);
  }

  definitionOf({ composite, enumValues }: Field): Definition | undefined {
    const linked = composite ?? enumValues;
    if (!linked) return undefined;
    let definition = this.#definitions.get(linked);
    if (!definition) {
      definition = { number: this.#definitions.size + 1, start: 0, choices: new Map() };
      this.#definitions.set(linked, definition);
    }
    return definition;
  }

  #writeField(out: Writer, field: Field, withDefault: boolean): void {
    const form = writeShape(field, new Writer());
    const implied = field.optional || (field.kind === Kind.Struct && !field.vector);
    if (withDefault && field.fallback && !implied) form.add([1]).add(field.fallback);
    writeMember(out, field.id, field.name, form.finish(), this.definitionOf(field)?.number ?? 0);
  }

  #define(linked: LinkedType, definition: Definition): void {
    const start = new Writer().varint(2 * definition.number);
    definition.start = this.items.push(start) - 1;
    const addChoice = (choice: bigint) => {
      const item = new Writer();
      const place = this.items.push(item) - 1;
      definition.choices.set(choice, [...(definition.choices.get(choice) ?? []), place]);
      return item;
    };
    if (linked instanceof Map) {
      start.varint(0);
      for (const [name, value] of linked) {
        const form = new Uint8Array(8);
        viewOf(form).setBigInt64(0, value, true);
        writeMember(addChoice(value), 0, name, form, 0);
      }
    } else if (linked.kind === Kind.Union) {
      const tags = new Uint8Array(((linked.fields.at(-1)?.id ?? -1) >> 3) + 1);
      for (const { id } of linked.fields) tags[id >> 3] |= 1 << (id & 7);
      start.sized(tags);
      for (const member of linked.fields)
        this.#writeField(addChoice(BigInt(member.id)), member, false);
    } else {
      start.varint(0);
      for (const field of linked.fields) this.#writeField(start, field, true);
    }
  }
}

/** Finds the items that one value uses. */
class Usage {
  readonly used = new Set([0]);

  constructor(private readonly outline: Outline) {}

  visit(field: Field, value: Uint8Array | null): void {
    const definition = this.outline.definitionOf(field);
    if (!definition) return;
    // An empty union may stand for a member that this program lacks, so its tags are always needed.
    if (field.kind === Kind.Union) this.used.add(definition.start);
    if (!value) return;
    if (field.storage === "fixed") {
      if (!field.optional || value[0] !== 0) this.#visitFixed(field, value, Number(field.optional));
    } else if (field.storage === "vector") {
      let at = 0;
      while (at < value.length && this.#visitFixed(field, value, at)) at += field.size;
    } else if (field.vector) {
      for (const reader = new Reader(value); !reader.done;)
        this.#visitElement(field, definition, reader.take(reader.varint()));
    } else {
      this.#visitElement(field, definition, value);
    }
  }

  /** False if it has no such member or value. */
  #choose({ choices }: Definition, choice: bigint): boolean {
    for (const item of choices.get(choice) ?? []) this.used.add(item);
    return choices.has(choice);
  }

  #visitElement({ kind, composite }: Field, definition: Definition, element: Uint8Array): void {
    if (kind === Kind.Union) {
      const member = composite?.byId.get(element[0]);
      if (member && this.#choose(definition, BigInt(member.id)))
        this.visit(member, element.subarray(1));
      return;
    }
    this.used.add(definition.start);
    const stored = new Map<number, Uint8Array>();
    for (const reader = new Reader(element); !reader.done;)
      stored.set(reader.varint(), reader.take(reader.varint()));
    for (const field of composite?.fields ?? [])
      this.visit(field, nestedField(field, stored.get(field.id)));
  }

  /** Of a scalar or a struct. Returns whether it holds an enum. */
  #visitFixed(field: Field, bytes: Uint8Array, at: number): boolean {
    const definition = this.outline.definitionOf(field);
    if (!definition) return false;
    this.used.add(definition.start);
    if (!field.composite) {
      const value = loadInteger(field.kind, bytes, at);
      // A value with no name may be several flags.
      let bits = this.#choose(definition, value) ? 0n : BigInt.asUintN(64, value);
      for (; bits !== 0n; bits &= bits - 1n)
        this.#choose(definition, BigInt.asIntN(64, bits & -bits));
      return true;
    }
    let holdsEnum = false;
    for (const member of field.composite.fields) {
      for (let i = 0; i < (member.arrayLength || 1); i++)
        if (this.#visitFixed(member, bytes, at + member.offset + i * member.size)) holdsEnum = true;
    }
    return holdsEnum;
  }
}

const outlines = new WeakMap<Type, Outline>();

/** Null if the type has no table or union in it. */
export function outlineOf(type: Type, stored: readonly (Uint8Array | null)[]): Uint8Array | null {
  if (!type.fields.some(holdsTablesOrUnions)) return null;
  const outline = outlines.get(type) ?? new Outline(type);
  outlines.set(type, outline);
  const usage = new Usage(outline);
  type.fields.forEach((field, i) => {
    if (holdsTablesOrUnions(field)) usage.visit(field, stored[i]);
  });
  const out = new Writer();
  for (const item of [...usage.used].sort((a, b) => a - b)) out.add(outline.items[item].finish());
  return out.finish();
}
