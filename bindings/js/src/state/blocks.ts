// The blocks of a packed group: numbers that are sent as a few bits each.
import type { BitReader } from "../base/bits.js";
import { demand } from "../base/errors.js";
import type { ColumnNumber } from "../schema/numbers.js";

const blockEntities = 32;

export interface Blocks {
  /** At the first block. */
  start: BitReader;
  numbers: readonly ColumnNumber[];
  /** The bits are whole numbers, and not their low bits. */
  whole: boolean;
}

/** Reads a code, and gives the bits that each entity of the block has for this number. */
function readWidth(reader: BitReader, size: number, whole: boolean): number {
  const code = reader.bits(size === 1 ? 3 : size === 2 ? 4 : size <= 4 ? 5 : 6);
  demand(code < 8 * size, "a number has more bits than its field");
  return whole || code > 0 ? code + 1 : 0;
}

/** Checks the blocks of `count` entities, and moves the reader past them. */
export function checkBlocks(
  reader: BitReader,
  count: number,
  numbers: readonly ColumnNumber[],
  whole: boolean,
): Blocks {
  const start = reader.fork();
  for (let left = count; left > 0; left -= blockEntities) {
    for (const { size } of numbers)
      reader.skip(Math.min(left, blockEntities) * readWidth(reader, size, whole));
    demand(reader.bitsLeft >= 0, "a group is cut short");
  }
  return { start, numbers, whole };
}

/** For 1 to 4 bytes, as is `store`. */
function load(rows: DataView, at: number, size: number): number {
  if (size === 4) return rows.getInt32(at, true);
  if (size === 1) return rows.getUint8(at);
  return rows.getUint16(at, true) | (size === 3 ? rows.getUint8(at + 2) << 16 : 0);
}

function store(rows: DataView, at: number, size: number, value: number): void {
  if (size === 4) rows.setInt32(at, value, true);
  else if (size === 1) rows.setUint8(at, value);
  else rows.setUint16(at, value, true);
  if (size === 3) rows.setUint8(at + 2, value >> 16);
}

/** The low `width` bits of a value, as a signed number. `width` is 1 to 32. */
const signed = (value: number, width: number) => (value << (32 - width)) >> (32 - width);

/** Reads one number of over 4 bytes, which is handled in two halves. */
function applyWide(
  reader: BitReader,
  width: number,
  whole: boolean,
  rows: DataView,
  at: number,
  size: number,
): void {
  let low = reader.bits(Math.min(width, 32));
  let high = width > 32 ? reader.bits(width - 32) : 0;
  if (!whole) {
    const heldLow = rows.getInt32(at, true);
    const heldHigh = load(rows, at + 4, size - 4);
    const step = signed(low - heldLow, Math.min(width, 32));
    low = (heldLow + step) | 0;
    const carry = low >>> 0 < heldLow >>> 0 ? 1 : 0;
    high =
      heldHigh + carry + (width > 32 ? signed(high - heldHigh - carry, width - 32) : step >> 31);
  }
  rows.setInt32(at, low, true);
  store(rows, at + 4, size - 4, high);
}

/** Writes checked blocks to rows of `stride` bytes. A place of -1 is an entity to pass over. */
export function applyBlocks(
  { start, numbers, whole }: Blocks,
  places: readonly number[],
  rows: DataView,
  stride: number,
): void {
  const reader = start.fork();
  for (let first = 0; first < places.length; first += blockEntities) {
    const end = Math.min(first + blockEntities, places.length);
    for (const { offset, size } of numbers) {
      const width = readWidth(reader, size, whole);
      if (width === 0) continue;
      for (let i = first; i < end; i++) {
        const at = places[i] * stride + offset;
        if (places[i] < 0) {
          reader.skip(width);
        } else if (size > 4) {
          applyWide(reader, width, whole, rows, at, size);
        } else {
          const bits = reader.bits(width);
          const held = load(rows, at, size);
          store(rows, at, size, whole ? bits : (held + signed(bits - held, width)) | 0);
        }
      }
    }
  }
}
