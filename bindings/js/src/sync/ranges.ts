// Sharing out the slot ranges of a stream.
import type { SlotRange } from "../state/frame.js";

export const maxRangesAsked = 256;
const lanes = 4;
const leastLaneSlots = 1024;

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

/** Cuts ranges into a list for each request that may be in flight. */
export function shareOut(ranges: readonly SlotRange[]): SlotRange[][] {
  const share = Math.max(leastLaneSlots, Math.ceil(countSlots(ranges) / lanes));
  const lists: SlotRange[][] = [];
  let room = 0;
  for (const { collection, first, end } of ranges) {
    for (let at = first; at < end;) {
      if (room === 0) {
        lists.push([]);
        room = share;
      }
      const size = Math.min(room, end - at);
      lists[lists.length - 1].push({ collection, first: at, end: at + size });
      at += size;
      room -= size;
    }
  }
  return lists;
}
