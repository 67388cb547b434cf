// The slot ranges of a stream.
import type { SlotRange } from "../state/frame.js";

export const maxRangesAsked = 256;

/** What a reply leaves out. It covers the start of what was asked. */
export function remainder(asked: readonly SlotRange[], got: readonly SlotRange[]): SlotRange[] {
  return asked.flatMap(({ collection, first, end }) => {
    for (const range of got) {
      if (range.collection === collection && range.first <= first && first < range.end)
        first = range.end;
    }
    return first < end ? [{ collection, first, end }] : [];
  });
}

export const countSlots = (ranges: readonly SlotRange[]) =>
  ranges.reduce((sum, range) => sum + range.end - range.first, 0);
