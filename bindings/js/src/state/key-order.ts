import type { Key } from "../schema/entity-type.js";
import { Kind, scalarSizes, type Field } from "../schema/type.js";

const signed: readonly Kind[] = [Kind.Int8, Kind.Int16, Kind.Int32, Kind.Int64];

/** What stands for a struct as a key: text that sorts as its members do, one after another. */
export function structKey(field: Field, bytes: Uint8Array, at = 0): string {
  const { kind, composite, arrayLength } = field;
  const size = composite?.size ?? scalarSizes[kind];
  let text = "";
  for (const end = at + size * (arrayLength || 1); at < end; at += size) {
    if (composite) {
      for (const member of composite.fields) text += structKey(member, bytes, at + member.offset);
      continue;
    }
    const float = kind === Kind.Float || kind === Kind.Double;
    const negativeFloat = float && bytes[at + size - 1] >= 0x80;
    for (let i = size - 1; i >= 0; i--) {
      const sign = i === size - 1 && (float || signed.includes(kind)) ? 0x80 : 0;
      text += String.fromCharCode(bytes[at + i] ^ (negativeFloat ? 0xff : sign));
    }
  }
  return text;
}

// Surrogates stand for code points above all others.
const rank = (unit: number) => (unit >= 0xd800 && unit < 0xe000 ? unit + 0x10000 : unit);

/** Strings compare as their UTF-8 does, which is how the authority orders them. */
export function compareKeys(a: Key, b: Key): number {
  if (typeof a !== "string" || typeof b !== "string") return a < b ? -1 : a > b ? 1 : 0;
  for (let i = 0; i < a.length && i < b.length; i++) {
    const order = rank(a.charCodeAt(i)) - rank(b.charCodeAt(i));
    if (order !== 0) return order;
  }
  return a.length - b.length;
}

/** The place of the first key that is not below `key`. */
export function lowerBound(keys: readonly Key[], key: Key): number {
  let low = 0;
  for (let high = keys.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (compareKeys(keys[middle], key) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
