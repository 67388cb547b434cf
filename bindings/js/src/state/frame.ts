// Reads a frame, and checks all of it before any is applied.
import { decompress } from "fzstd";
import { CheckedBuffer, listOf } from "../base/buffer.js";
import { noBytes, Reader } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import {
  Frame as FrameTable,
  FrameKind,
  Group as GroupTable,
  GroupKind,
} from "../generated/wire.js";
import { decodeField } from "../schema/decode.js";
import { readDescriptor } from "../schema/descriptor.js";
import type { Field, Type } from "../schema/type.js";

export { FrameKind, GroupKind };

export const maxSlots = 2 ** 26;
const maxExpandedBytes = 256 << 20;
const maxValueBytes = 64 << 20;

export interface SlotRange {
  collection: number;
  first: number;
  end: number;
}
export interface Origin {
  types: Type[];
  slots: number[];
  /** What applications see added to each collection's generations. */
  salts: number[];
}

export interface Group {
  kind: GroupKind;
  collection: number;
  /** A slot and a generation for each entity. */
  ids: Uint32Array;
  cells: bigint[];
  fields: Field[];
  values: Uint8Array;
}

export interface Frame {
  kind: FrameKind;
  epoch: bigint;
  base: bigint;
  commit: bigint;
  digest: bigint;
  time: bigint;
  tick: bigint;
  /** Not 0 in a view. */
  published: bigint;
  size: number;
  origin: Origin | undefined;
  ranges: SlotRange[];
  rangeDigests: { span: number; digests: bigint[] }[];
  view: Set<bigint> | undefined;
  entered: Set<bigint>;
  groups: Group[];
}

function checkColumn(field: Field, count: number, patchable: boolean, reader: Reader): void {
  if (field.storage === "fixed") {
    reader.skip(count * field.size);
    return;
  }
  for (let i = 0; i < count; i++) {
    const tag = reader.varint();
    if (tag === 0) continue;
    const size = (tag - 1) >>> 1;
    demand(size <= maxValueBytes, "a value is too large");
    demand(
      field.storage !== "vector" || size % field.size === 0,
      "a vector has part of an element",
    );
    if (tag % 2 === 1) {
      if (field.storage === "nested") decodeField(field, reader.take(size));
      else reader.skip(size);
      continue;
    }
    demand(patchable && field.storage === "vector", "a value that cannot be patched is");
    for (let runs = reader.varint(), end = 0; runs > 0; runs--) {
      const gap = reader.varint();
      const length = reader.varint();
      end += gap + length;
      demand(end <= size, "a patch runs past its value");
      reader.skip(length);
    }
  }
}

function readIds(bytes: Uint8Array, mayRepeat: boolean): Uint32Array {
  const ids = new Uint32Array(bytes.length);
  let count = 0;
  for (let reader = new Reader(bytes), slot = 0; !reader.done;) {
    const step = reader.varint();
    const generation = reader.varint();
    slot += step;
    demand(
      slot < maxSlots && generation !== 0 && (step > 0 || mayRepeat || count === 0),
      "an id is impossible",
    );
    ids[count++] = slot;
    ids[count++] = generation;
  }
  return ids.subarray(0, count);
}

export const isDeparture = (kind: GroupKind) =>
  kind === GroupKind.Destroyed || kind === GroupKind.Moved;

function readGroup(table: GroupTable, types: readonly Type[]): Group {
  const kind = table.kind();
  const collection = table.collection();
  const type = types.at(collection);
  demand(type && kind <= GroupKind.Moved, "a group is of an unknown collection or kind");
  const ids = readIds(table.idsArray() ?? noBytes, isDeparture(kind));
  const cells = listOf(table.cellsLength(), (i) => table.cells(i));
  demand(
    cells.length === 0 || cells.length === ids.length / 2,
    "a group has the wrong number of cells",
  );

  const places = listOf(table.fieldsLength(), (i) => table.fields(i));
  demand(
    places.length > 0 === (kind === GroupKind.Fields),
    "a group has the wrong fields for its kind",
  );
  const named = places.map((place, i) => {
    const field = type.columns.at(place);
    demand(
      field && field !== type.key && (i === 0 || place > places[i - 1]),
      "a group names a wrong field",
    );
    return field;
  });
  const fields = kind === GroupKind.Whole ? type.columns : named;

  let values = table.valuesArray() ?? noBytes;
  if (table.expanded() !== 0) {
    // Given room, the decoder takes no more, whatever the zstd frame claims.
    values = decompress(values, new Uint8Array(table.expanded()));
    demand(values.length === table.expanded(), "a group expands to the wrong size");
  }
  const reader = new Reader(values);
  for (const field of fields) checkColumn(field, ids.length / 2, kind === GroupKind.Fields, reader);
  demand(reader.done, "a group has bytes left over");
  return { kind, collection, ids, cells, fields, values };
}

function groupTables(root: FrameTable): GroupTable[] {
  const tables = listOf(root.groupsLength(), (i) => root.groups(i));
  const sections = root.sectionsArray();
  if (!sections) return tables;
  const buffer = new CheckedBuffer(sections);
  for (let at = 0; at < sections.length; at += Math.ceil((4 + buffer.readUint32(at)) / 8) * 8) {
    tables.push(new GroupTable().__init(at + 4 + buffer.readUint32(at + 4), buffer));
  }
  return tables;
}

function readOrigin(root: FrameTable): Origin | undefined {
  const origin = root.origin();
  if (!origin) return undefined;
  demand(origin.collectionsLength() <= 1024, "a topic has too many types");
  const collections = listOf(origin.collectionsLength(), (i) => origin.collections(i));
  const types = collections.map((collection) =>
    readDescriptor(collection.descriptorArray() ?? noBytes),
  );
  const slots = collections.map((collection) => collection.slots());
  demand(
    slots.every((count) => count <= maxSlots),
    "a collection has too many slots",
  );
  const salts = collections.map((collection) => (origin.idSalt() + collection.idOffset()) >>> 0);
  return { types, slots, salts };
}

/** `typesOf` gives an epoch's types. If it has none, and the frame neither, groups are not read. */
export function readFrame(
  bytes: Uint8Array,
  typesOf: (epoch: bigint) => readonly Type[] | undefined,
): Frame {
  const root = FrameTable.getRootAsFrame(new CheckedBuffer(bytes));
  const kind = root.kind();
  const origin = readOrigin(root);
  const types = origin?.types ?? typesOf(root.epoch());
  demand(
    kind <= FrameKind.Mark && (kind === FrameKind.Baseline) === (origin !== undefined),
    "a frame is of an unknown kind",
  );
  demand(
    kind === FrameKind.Mark || (root.commit() !== 0n && root.commit() >= root.base()),
    "a frame's commit is impossible",
  );

  const ranges = listOf(root.rangesLength(), (i) => root.ranges(i)).map((range) => ({
    collection: range.collection(),
    first: range.first(),
    end: range.end(),
  }));
  demand(kind !== FrameKind.Delta || ranges.length === 0, "a delta has ranges");
  demand(
    ranges.every((r) => r.first <= r.end && (!types || r.collection < types.length)),
    "a range is impossible",
  );
  const rangeDigests = listOf(root.rangeDigestsLength(), (i) => root.rangeDigests(i)).map(
    (table) => {
      const span = table.span();
      demand(span >= 64 && (span & (span - 1)) === 0, "a span is impossible");
      return { span, digests: listOf(table.digestsLength(), (i) => table.digests(i)) };
    },
  );

  const tables = groupTables(root);
  demand(
    tables.reduce((sum, table) => sum + table.expanded(), 0) <= maxExpandedBytes,
    "a frame expands too far",
  );
  demand(Math.max(root.viewLength(), root.enteredLength()) <= 16386, "a view has too many cells");
  return {
    kind,
    origin,
    ranges,
    rangeDigests,
    epoch: root.epoch(),
    base: root.base(),
    commit: root.commit(),
    digest: root.digest(),
    time: root.time(),
    tick: root.tick(),
    published: root.published(),
    size: bytes.length,
    view: hasView(root) ? new Set(listOf(root.viewLength(), (i) => root.view(i))) : undefined,
    entered: new Set(listOf(root.enteredLength(), (i) => root.entered(i))),
    groups: types ? tables.map((table) => readGroup(table, types)) : [],
  };
}

// An empty view is not an absent one, and the generated code cannot tell them apart.
function hasView(root: FrameTable): boolean {
  const viewField = 14;
  return root.bb?.__offset(root.bb_pos, 4 + 2 * viewField) !== 0;
}
