// A topic's state, and how a checked frame changes it.
import { Reader, viewOf } from "../base/bytes.js";
import type { Field, Type } from "../schema/type.js";
import { applyBlocks } from "./blocks.js";
import type { Frame, Origin, SlotRange } from "./frame.js";
import { isDeparture, maxSlots, type Group } from "./groups.js";
import type { Run } from "./long-value.js";
import type { Departure } from "./removal-cause.js";
import { Table } from "./table.js";

function readRuns(reader: Reader): Run[] {
  const runs: Run[] = [];
  for (let count = reader.varint(), end = 0; count > 0; count--) {
    const at = end + reader.varint();
    const bytes = reader.take(reader.varint());
    if (bytes.length > 0) runs.push({ at, bytes });
    end = at + bytes.length;
  }
  return runs;
}

function writeFixed(
  { memory: { view }, stride }: Table,
  places: readonly number[],
  { size, offset }: Field,
  values: DataView,
  from: number,
): void {
  for (const place of places) {
    if (place >= 0) {
      const to = place * stride + offset;
      let i = 0;
      for (; i + 4 <= size; i += 4) view.setInt32(to + i, values.getInt32(from + i, true), true);
      for (; i < size; i++) view.setUint8(to + i, values.getUint8(from + i));
    }
    from += size;
  }
}

function writeVariable(
  table: Table,
  places: readonly number[],
  field: Field,
  reader: Reader,
): void {
  for (const place of places) {
    const tag = reader.varint();
    const size = (tag - 1) >>> 1;
    if (tag > 0 && tag % 2 === 0) {
      const runs = readRuns(reader);
      if (place >= 0) table.patch(place, field, size, runs);
    } else {
      const value = tag === 0 ? null : reader.take(size);
      if (place >= 0) table.write(place, field, value);
    }
  }
}

function writeColumns(table: Table, places: readonly number[], { shape, values }: Group): void {
  const reader = new Reader(values);
  const view = viewOf(values);
  for (const field of shape.columns) {
    if (field.storage === "fixed") {
      writeFixed(table, places, field, view, reader.at);
      reader.at += field.size * places.length;
    } else {
      writeVariable(table, places, field, reader);
    }
  }
}

export class Store {
  readonly types: readonly Type[];
  readonly tables: Table[];
  readonly assignsViews: boolean;
  /** The cells held, unless it holds the publisher's own frames. */
  view: ReadonlySet<bigint> | undefined;
  /** A view with no tiers counts as one. */
  tierCount = 1;
  #tiers: ReadonlyMap<bigint, number> = new Map();

  constructor(
    readonly epoch: bigint,
    origin: Origin,
  ) {
    this.types = origin.types;
    this.assignsViews = origin.assignsViews ?? false;
    this.tables = origin.types.map((type, number) => new Table(type, number, origin.salts[number]));
  }

  digest(): bigint {
    return BigInt.asUintN(
      64,
      this.tables.reduce((sum, table) => sum + table.digest(), 0n),
    );
  }

  /** 0 for a cell outside the view. */
  tierOf(cell: bigint): number {
    return this.#tiers.get(cell) ?? 0;
  }

  /** The part of the digest that this tier and the later ones make up. */
  digestFromTier(first: number): bigint {
    const nearer = [...this.#tiers].filter(([, tier]) => tier < first).map(([cell]) => cell);
    return BigInt.asUintN(
      64,
      this.tables.reduce((sum, table) => sum + table.digest() - table.digestOfCells(nearer), 0n),
    );
  }

  /**
   * Returns how many updates and removals named an entity that is not the one held. Low bits are
   * right only from a delta's base on, so they are skipped in one that is past a gap.
   */
  apply(frame: Frame, pastGap = false): number {
    let stale = 0;
    for (const { collection, first, end } of frame.ranges)
      this.tables[collection].removeRange(first, end);
    for (const group of frame.groups)
      if (isDeparture(group.shape.kind)) stale += this.#depart(group, group.shape.kind);
    if (frame.view) {
      this.view = frame.view;
      this.tierCount = frame.tierCount;
      this.#tiers = frame.tiers;
      for (const table of this.tables) table.changeView(frame.view, frame.entered);
    }
    for (const group of frame.groups) {
      const { kind, packed } = group.shape;
      if (kind === "whole") this.#create(group);
      else if (kind === "fields") stale += this.#update(group, packed && pastGap);
    }
    for (const table of this.tables) table.shrink();
    return stale;
  }

  rangesThatDiffer(frame: Frame): SlotRange[] {
    const ranges: SlotRange[] = [];
    this.tables.forEach((table, collection) => {
      const { span, digests } = frame.rangeDigests.at(collection) ?? {
        span: maxSlots,
        digests: [],
      };
      const ours = table.rangeDigests(span);
      for (let i = 0; i < Math.max(ours.length, digests.length) && i * span < maxSlots; i++) {
        if ((ours.at(i) ?? 0n) === (digests.at(i) ?? 0n)) continue;
        const last = ranges.at(-1);
        const end = Math.min((i + 1) * span, maxSlots);
        if (last?.collection === collection && last.end === i * span) last.end = end;
        else ranges.push({ collection, first: i * span, end });
      }
    });
    return ranges;
  }

  #depart({ shape, slots, generations }: Group, departure: Departure): number {
    const table = this.tables[shape.collection];
    let stale = 0;
    for (let i = 0; i < slots.length; i++) {
      const place = table.placeOf(slots[i]);
      if (place < 0) {
        // It may have moved first, and been destroyed in its new cell.
        if (departure === "destroyed") table.journal?.depart(slots[i], departure);
      } else if (table.generationAt(place) === generations[i]) {
        table.remove(slots[i], departure);
      } else {
        stale++;
      }
    }
    return stale;
  }

  #create(group: Group): void {
    const { shape, slots, generations, cells } = group;
    const table = this.tables[shape.collection];
    const step = cells.length > 2 ? 2 : 0;
    for (const slot of slots) table.remove(slot);
    const places = [];
    for (let i = 0; i < slots.length; i++)
      places.push(table.insert(slots[i], generations[i], cells[i * step], cells[i * step + 1]));
    this.#fill(table, places, group);
    for (let i = 0; i < places.length; i++) table.indexKey(slots[i], places[i]);
  }

  #update(group: Group, skip: boolean): number {
    const { shape, slots, generations } = group;
    const table = this.tables[shape.collection];
    const places = [];
    let stale = 0;
    for (let i = 0; i < slots.length; i++) {
      const place = table.placeOf(slots[i]);
      const held = place >= 0 && (shape.packed || table.generationAt(place) === generations[i]);
      if (!held) stale++;
      places.push(held ? place : -1);
    }
    if (skip) return stale;
    table.touchAll(slots, places);
    this.#fill(table, places, group);
    return stale;
  }

  #fill(table: Table, places: readonly number[], group: Group): void {
    if (group.blocks) applyBlocks(group.blocks, places, table.memory.view, table.stride);
    if (group.shape.columns.length > 0) writeColumns(table, places, group);
  }
}
