// Reads and checks the groups of a frame. docs/reference/protocol-frames.md has the rules.
import { decompress } from "fzstd";
import { BitReader } from "../base/bits.js";
import { noBytes, Reader } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import { decodeField } from "../schema/decode.js";
import { isQuantised, numbersOf, type ColumnNumber } from "../schema/numbers.js";
import type { Field, Type } from "../schema/type.js";
import { checkBlocks, type Blocks } from "./blocks.js";

export const maxSlots = 2 ** 26;
const maxExpandedBytes = 256 << 20;
const maxValueBytes = 64 << 20;

const kinds = ["fields", "whole", "destroyed", "moved"] as const;
export type GroupKind = (typeof kinds)[number];

export const isDeparture = (kind: GroupKind): kind is "destroyed" | "moved" =>
  kind === "destroyed" || kind === "moved";

export interface Shape {
  kind: GroupKind;
  collection: number;
  packed: boolean;
  /** Those of the columns that are sent as bits. */
  numbers: readonly ColumnNumber[];
  /** The columns that are sent as bytes. */
  columns: readonly Field[];
}

export interface Group {
  shape: Shape;
  slots: readonly number[];
  /** Empty if the group applies to whichever entities the slots hold. */
  generations: readonly number[];
  /** The low and the high half of each entity's cell, or of the one that all share. */
  cells: readonly number[];
  blocks: Blocks | undefined;
  /** The shape's `columns`. */
  values: Uint8Array;
}

const none: readonly number[] = [];
const cellZero: readonly number[] = [0, 0];

function readColumnSet(reader: Reader, type: Type): Field[] {
  const columns: Field[] = [];
  for (let first = 0, byte = 0x80; byte >= 0x80; first += 7) {
    byte = reader.byte();
    for (let bit = 0; bit < 7; bit++) {
      if ((byte & (1 << bit)) === 0) continue;
      const column = type.columns.at(first + bit);
      demand(column && column !== type.key, "a group names a wrong field");
      columns.push(column);
    }
  }
  demand(columns.length > 0, "a group names no field");
  return columns;
}

function readShape(reader: Reader, types: readonly Type[]): Shape {
  const code = reader.varint();
  const kind = kinds[(code >> 1) & 3];
  const packed = (code & 8) !== 0;
  const collection = code >>> 4;
  const type = types.at(collection);
  demand(type, "a group is of an unknown collection");
  demand(!packed || !isDeparture(kind), "a group of departures is packed");
  const all =
    kind === "fields" ? readColumnSet(reader, type) : kind === "whole" ? type.columns : [];
  const numbers: ColumnNumber[] = [];
  const columns: Field[] = [];
  for (const column of all) {
    const own = packed && (kind === "fields" || isQuantised(column)) ? numbersOf(column) : [];
    if (own.length === 0) columns.push(column);
    for (const number of own) numbers.push(number);
  }
  demand(!packed || kind === "whole" || columns.length === 0, "a packed field has no numbers");
  return { kind, collection, packed, numbers, columns };
}

function readSlots(bits: BitReader, mayRepeat: boolean): number[] {
  const count = bits.golomb(0) + 1;
  const low = bits.bits(5);
  demand(count <= bits.bitsLeft, "a group is cut short");
  const slots = [];
  const leastStep = mayRepeat ? 0 : 1;
  for (let slot = bits.golomb(low); ; slot += bits.rice(low) + leastStep) {
    demand(slot < maxSlots, "a slot is impossible");
    if (slots.push(slot | 0) === count) return slots;
  }
}

function readGenerations(bits: BitReader, count: number): number[] {
  const least = bits.golomb(0) + 1;
  const width = bits.golomb(0);
  demand(width <= 32, "a generation is impossible");
  const generations = [];
  for (let i = 0; i < count; i++) {
    const generation = least + (bits.bits(width) >>> 0);
    demand(generation < 2 ** 32, "a generation is impossible");
    generations.push(generation);
  }
  return generations;
}

function readCells(bits: BitReader, count: number): readonly number[] {
  const form = bits.bits(2);
  if (form === 0) return cellZero;
  const halves = form === 1 ? 2 : 2 * count;
  demand(form < 3 && 32 * halves <= bits.bitsLeft, "a group's cells are malformed");
  const cells = [];
  for (let i = 0; i < halves; i++) cells.push(bits.bits(32));
  return cells;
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

function readColumns({ kind, columns }: Shape, count: number, reader: Reader): Uint8Array {
  if (columns.length === 0) return noBytes;
  const start = reader.at;
  for (const column of columns) checkColumn(column, count, kind === "fields", reader);
  return reader.bytes.subarray(start, reader.at);
}

function expandColumns(shape: Shape, count: number, stored: Uint8Array, size: number): Uint8Array {
  demand(size > 0, "a group expands to nothing");
  // Given room, the decoder takes no more, whatever the zstd frame claims.
  const reader = new Reader(decompress(stored, new Uint8Array(size)));
  demand(reader.bytes.length === size, "a group expands to the wrong size");
  const values = readColumns(shape, count, reader);
  demand(reader.done, "a group has bytes left over");
  return values;
}

/** Reads to the reader's end. */
export function readGroups(reader: Reader, types: readonly Type[]): Group[] {
  const groups: Group[] = [];
  let shape: Shape | undefined;
  let expandedBytes = 0;
  while (!reader.done) {
    if (reader.bytes[reader.at] % 2 === 1) shape = readShape(reader, types);
    const bits = new BitReader(reader.bytes, reader.at);
    demand(shape && bits.bits(1) === 0, "a group lacks its shape or its body");
    const { kind, packed, numbers } = shape;
    const lowBits = packed && kind === "fields";
    const slots = readSlots(bits, isDeparture(kind));
    const count = slots.length;
    const generations = lowBits ? none : readGenerations(bits, count);
    const cells = kind === "fields" ? none : readCells(bits, count);
    const compressed = !lowBits && !isDeparture(kind) && bits.bits(1) === 1;
    const blocks = packed ? checkBlocks(bits, count, numbers, !lowBits) : undefined;
    reader.at = bits.finish();
    const size = compressed ? reader.varint() : 0;
    demand((expandedBytes += size) <= maxExpandedBytes, "a frame expands too far");
    const values = compressed
      ? expandColumns(shape, count, reader.take(reader.varint()), size)
      : readColumns(shape, count, reader);
    groups.push({ shape, slots, generations, cells, blocks, values });
  }
  return groups;
}
