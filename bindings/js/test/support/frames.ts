// Writes frames as docs/reference/protocol-frames.md describes them, bit by bit, and applies them.
import { Builder } from "flatbuffers";
import { Collection } from "../../src/client/collection.js";
import { FrameT, HeadT } from "../../src/generated/wire.js";
import { CollectionSet } from "../../src/rows/collection-set.js";
import { readDescriptor } from "../../src/schema/descriptor.js";
import type { Type } from "../../src/schema/type.js";
import { readFrame } from "../../src/state/frame.js";
import { Store } from "../../src/state/store.js";

/** Gives integers from 0 up to, and not including, `end`. */
export function seededRandom(seed: number): (end: number) => number {
  return (end) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * end);
}

export function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value % 0x80) + 0x80, ...varint(Math.floor(value / 0x80))];
}

export const shapeKinds = { fields: 0, whole: 1, destroyed: 2, moved: 3 };

/** Of the first collection. `columns` are places below 14. */
export function shape(kind: keyof typeof shapeKinds, packed = false, ...columns: number[]) {
  const set = columns.reduce((all, place) => all | (1 << place), 0);
  return [1 + 2 * shapeKinds[kind] + 8 * Number(packed), ...(kind === "fields" ? varint(set) : [])];
}

/** The bits of a group. */
export class Body {
  readonly #bits: number[] = [0];

  /** `order` is that of the slots' codes. */
  constructor(slots: number[], order = 3, mayRepeat = false) {
    this.golomb(slots.length - 1).bits(order, 5);
    this.golomb(slots[0], order);
    for (let i = 1; i < slots.length; i++) {
      const gap = slots[i] - slots[i - 1] - Number(!mayRepeat);
      this.#unary(Math.floor(gap / 2 ** order)).bits(gap, order);
    }
  }

  bits(value: number | bigint, width: number): this {
    for (let i = 0n; i < width; i++) this.#bits.push(Number((BigInt(value) >> i) & 1n));
    return this;
  }

  golomb(value: number, order = 0): this {
    const high = Math.floor(value / 2 ** order) + 1;
    const zeros = high.toString(2).length - 1;
    return this.#unary(zeros).bits(high, zeros).bits(value, order);
  }

  /** All have this one. */
  generation(generation = 1): this {
    return this.golomb(generation - 1).golomb(0);
  }

  cell(cell = 0n): this {
    return cell === 0n ? this.bits(0, 2) : this.bits(1, 2).bits(cell, 64);
  }

  finish(): number[] {
    const bytes = Array.from({ length: Math.ceil(this.#bits.length / 8) }, () => 0);
    this.#bits.forEach((bit, i) => (bytes[i >> 3] |= bit << (i & 7)));
    return bytes;
  }

  #unary(zeros: number): this {
    return this.bits(0, zeros).bits(1, 1);
  }
}

/** A group of whole entities, with these columns. */
export function whole(slots: number[], columns: number[], cell = 0n, order = 3): number[] {
  const body = new Body(slots, order).generation().cell(cell).bits(0, 1);
  return [...shape("whole"), ...body.finish(), ...columns];
}

export function littleEndian(value: number | bigint, size: number): number[] {
  return Array.from({ length: size }, (_, i) => Number((BigInt(value) >> BigInt(8 * i)) & 0xffn));
}

/** A store of one generated type, and what an application sees of it. */
export class FedStore<T> {
  readonly type: Type;
  readonly store: Store;
  readonly contents = new CollectionSet([]);
  readonly collection: Collection<T>;

  constructor(generated: { types?: { entity: T } }) {
    this.type = readDescriptor((generated as { type: Type }).type.descriptor);
    this.store = new Store(1n, { types: [this.type], slots: [], salts: [0] });
    this.contents.bind(this.store);
    this.collection = new Collection(this.contents.of(this.type.name));
    this.contents.announce();
  }

  /** Applies a delta with these groups, and returns its stale references. */
  apply(groups: number[], { view, entered = [], pastGap }: DeltaOptions = {}): number {
    const frame = new FrameT(new HeadT(1n, 1n), [1, 0, 0, 1, 0].concat(groups));
    // The generated code writes an empty vector for one that is absent.
    Object.assign(frame, { view: view ?? [], entered });
    const builder = new Builder();
    builder.finish(frame.pack(builder));
    const read = readFrame(builder.asUint8Array(), () => [this.type]);
    return this.store.apply({ ...read, view: view && read.view }, pastGap);
  }
}

interface DeltaOptions {
  view?: bigint[];
  entered?: bigint[];
  pastGap?: boolean;
}
