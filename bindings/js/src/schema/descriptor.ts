// Reads a descriptor, which may be anything, and works out sizes and offsets.
import { CheckedBuffer, listOf } from "../base/buffer.js";
import { copyOf } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import { Entity } from "../generated/mirrorbus/descriptor/entity.js";
import type { Field as FieldTable } from "../generated/mirrorbus/descriptor/field.js";
import type { Quantiser as QuantiserTable } from "../generated/mirrorbus/descriptor/quantiser.js";
import { encodeField } from "./encode.js";
import { componentsOf } from "./quaternion.js";
import { Field, handleBytes, isScalar, Kind, maxDepth, rowAt, scalarSizes } from "./type.js";
import type { Composite, Quantiser, Type } from "./type.js";

const roundUp = (size: number, step: number) => Math.ceil(size / step) * step;
const roundAway = (value: number) => Math.sign(value) * Math.round(Math.abs(value));

function makeQuantiser(table: QuantiserTable): Quantiser {
  const [precision, quaternion] = [table.precision(), table.quaternion()];
  demand(
    !quaternion || (precision >= 1e-6 && precision <= 0.1),
    "a quaternion has a bad precision",
  );
  const minimum = quaternion ? -Math.SQRT1_2 : table.minimum();
  const maximum = quaternion ? Math.SQRT1_2 : table.maximum();
  const scale = 1 / precision;
  const lowest = roundAway(minimum * scale);
  const highest = roundAway(maximum * scale);
  const steps = highest - lowest;
  demand(steps >= 1 && steps < 2 ** 32, "a quantiser has no steps, or too many");
  const size = Math.ceil((32 - Math.clz32(steps)) / 8);
  const least = Math.min(minimum, lowest / scale);
  const most = Math.max(maximum, highest / scale);
  const clamp = table.clamp();
  return {
    minimum,
    maximum,
    precision,
    scale,
    lowest,
    highest,
    size,
    least,
    most,
    clamp,
    quaternion,
  };
}

function makeField(name: string, id: number, kind: Kind, rest: Partial<Field>): Field {
  // Assigning to this name would set an object's prototype.
  return Object.assign(new Field(name === "__proto__" ? "__proto___" : name, id, kind), rest);
}

function makeComposite(name: string, kind: Kind, fields: Field[], alignment = 1): Composite {
  return { name, kind, fields, byId: new Map(), size: 0, alignment };
}

function layOutStruct(struct: Composite, depth: number): void {
  if (struct.size > 0) return;
  demand(depth < maxDepth && struct.fields.length > 0, "a struct is empty, or too deep");
  let end = 0;
  for (const member of struct.fields) {
    demand(
      isScalar(member.kind) || member.kind === Kind.Struct,
      "a struct holds a value of no fixed size",
    );
    demand(
      !member.vector && !member.optional && !member.quantiser,
      "a struct's member is not plain",
    );
    if (member.composite) layOutStruct(member.composite, depth + 1);
    member.size = member.composite?.size ?? scalarSizes[member.kind];
    member.offset = roundUp(end, member.composite?.alignment ?? member.size);
    end = member.offset + member.size * (member.arrayLength || 1);
  }
  struct.size = roundUp(end, struct.alignment);
  demand(struct.size <= 65535, "a struct is too large");
}

function countFloats({ kind, composite, arrayLength }: Field): number {
  demand(
    composite !== null || kind === Kind.Float || kind === Kind.Double,
    "only floats are quantised",
  );
  return (
    (composite?.fields.reduce((sum, member) => sum + countFloats(member), 0) ?? 1) *
    (arrayLength || 1)
  );
}

function quantisedSize(field: Field, { size, quaternion }: Quantiser): number {
  const floats = countFloats(field);
  if (!quaternion) return size * floats;
  demand(
    field.composite !== null &&
      floats === 4 &&
      new Set(componentsOf(field.composite).map(({ isDouble }) => isDouble)).size === 1,
    "a quaternion is not four floats or four doubles",
  );
  return 1 + 3 * size;
}

function sizeField(field: Field): void {
  demand(field.arrayLength === 0, "an array is outside a struct");
  if (!isScalar(field.kind) && field.kind !== Kind.Struct) {
    field.storage = field.kind === Kind.String && !field.vector ? "string" : "nested";
    return;
  }
  const plain = field.composite?.size ?? scalarSizes[field.kind];
  field.size =
    (field.quantiser ? quantisedSize(field, field.quantiser) : plain) + Number(field.optional);
  field.storage = field.vector ? "vector" : "fixed";
  if (field.vector) return;
  field.fallback ??=
    field.quantiser && field.composite ? encodeField(field, {}) : new Uint8Array(field.size);
  demand(field.fallback?.length === field.size, "a default has the wrong size");
}

/** The first composite is the entity. */
function makeType(composites: Composite[], key: number, descriptor: Uint8Array): Type {
  for (const composite of composites)
    if (composite.kind === Kind.Struct) layOutStruct(composite, 0);
  let fixedBytes = 0;
  for (const { kind, fields, byId } of composites) {
    for (const field of fields) {
      byId.set(field.id, field);
      if (kind === Kind.Struct) continue;
      sizeField(field);
      fixedBytes += field.size;
      demand(fixedBytes <= 2 ** 21, "a type is too large");
    }
  }
  const [entity] = composites;
  let rowBytes: number = rowAt.fields;
  for (const field of entity.fields) {
    field.offset = rowBytes;
    rowBytes += field.storage === "fixed" ? field.size : handleBytes;
  }
  const columns = [...entity.fields];
  for (const field of entity.fields.filter(({ mayBeAbsent }) => mayBeAbsent)) {
    field.absenceOffset = rowBytes++;
    columns.push(
      makeField(field.name, field.id | 0x8000, Kind.Bool, { size: 1, offset: field.absenceOffset }),
    );
  }
  demand(key < 0 || entity.byId.has(key), "the key is not a field");
  // A spread would give each type a shape of its own, and slow down all the code that reads types.
  const rest = { key: entity.byId.get(key) ?? null, columns, descriptor, rowBytes };
  return Object.assign({}, entity, rest);
}

export function readDescriptor(bytes: Uint8Array): Type {
  const descriptor = copyOf(bytes);
  const buffer = new CheckedBuffer(descriptor);
  demand(Entity.bufferHasIdentifier(buffer), "that is not a descriptor");
  const root = Entity.getRootAsEntity(buffer);
  demand(
    root.compositesLength() <= 4096 && root.enumsLength() <= 4096,
    "a descriptor has too many types",
  );
  const tables = listOf(root.compositesLength(), (i) => root.composites(i));
  const composites = tables.map((table) =>
    makeComposite(table.name() ?? "", table.kind(), [], table.alignment() || 1),
  );
  demand(composites.at(0)?.kind === Kind.Table, "an entity is not a table");
  const enums = listOf(root.enumsLength(), (i) => root.enums(i)).map(
    (table) =>
      new Map(
        listOf(table.valuesLength(), (i) => table.values(i)).map((v) => [
          v.name() ?? "",
          v.value(),
        ]),
      ),
  );

  const readField = (table: FieldTable): Field => {
    const kind = table.kind();
    const composite = kind >= Kind.Struct ? composites[table.index()] : null;
    demand(
      kind < Kind.Struct || (kind <= Kind.Union && composite?.kind === kind),
      "a field has no such type",
    );
    const quantiser = table.quantiser();
    return makeField(table.name() ?? "", table.id(), kind, {
      composite,
      enumValues: isScalar(kind) ? (enums[table.index()] ?? null) : null,
      wideTag: table.wideTag(),
      vector: table.isVector(),
      arrayLength: table.arrayLength(),
      optional: table.isOptional(),
      required: table.isRequired(),
      mayBeAbsent: table.mayBeAbsent() && kind === Kind.Struct && !table.isVector(),
      quantiser: quantiser && makeQuantiser(quantiser),
      fallback: table.defaultValueArray(),
    });
  };
  tables.forEach((table, i) => {
    composites[i].fields = listOf(table.fieldsLength(), (j) => table.fields(j)).map(readField);
  });
  return makeType(composites, root.key(), descriptor);
}
