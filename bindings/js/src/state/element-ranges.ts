// Which elements of a vector differ between two versions.
import { viewOf } from "../base/bytes.js";

/** `count` elements of a vector, from the index `first`. */
export interface ElementRange {
  first: number;
  count: number;
}

/** Gathers ranges from bytes that are given in ascending order. */
export class ElementRanges {
  readonly list: ElementRange[] = [];

  constructor(private readonly elementSize: number) {}

  /** Adds the elements that have any of the bytes from `at` up to `end`. */
  add(at: number, end: number): void {
    if (at >= end) return;
    const first = Math.floor(at / this.elementSize);
    const count = Math.ceil(end / this.elementSize) - first;
    const last = this.list.at(-1);
    if (last && last.first + last.count >= first) last.count = first + count - last.first;
    else this.list.push({ first, count });
  }

  /** `before` is what the bytes of `after` were, from `at` on. */
  addDiffering(before: Uint8Array, after: Uint8Array, at = 0): void {
    const size = Math.min(before.length, after.length - at);
    const [old, now] = [viewOf(before), viewOf(after)];
    for (let i = 0; i < size; i++) {
      while (i + 4 < size && old.getInt32(i, true) === now.getInt32(at + i, true)) i += 4;
      const first = i;
      while (i < size && before[i] !== after[at + i]) i++;
      this.add(at + first, at + i);
    }
  }
}

export function rangesThatChanged(
  before: Uint8Array,
  after: Uint8Array,
  elementSize: number,
): ElementRange[] {
  const ranges = new ElementRanges(elementSize);
  ranges.addDiffering(before, after);
  ranges.add(before.length, after.length);
  return ranges.list;
}
