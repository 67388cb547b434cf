// A topic's state, and how a checked frame changes it.
import { Reader, viewOf } from "../base/bytes.js";
import type { Field, Type } from "../schema/type.js";
import { inView } from "./cells.js";
import { GroupKind, isDeparture, maxSlots } from "./frame.js";
import type { Frame, Group, Origin, SlotRange } from "./frame.js";
import { Table } from "./table.js";

/** Nothing if the patch was made for another value. */
function patched(held: Uint8Array | null, size: number, reader: Reader): Uint8Array | undefined {
  const runs: [number, Uint8Array][] = [];
  let known = held?.length ?? 0;
  for (let count = reader.varint(), end = 0; count > 0; count--) {
    const at = end + reader.varint();
    const run = reader.take(reader.varint());
    runs.push([at, run]);
    end = at + run.length;
    known += run.length;
  }
  if (size > known) return undefined;
  const value = new Uint8Array(size);
  if (held) value.set(held.subarray(0, size));
  for (const [at, run] of runs) value.set(run, at);
  return value;
}

function writeFixed(
  table: Table,
  places: Int32Array,
  { size, offset }: Field,
  reader: Reader,
): void {
  const { view, stride } = table;
  const values = viewOf(reader.bytes);
  let from = reader.at;
  for (const place of places) {
    if (place >= 0) {
      const to = place * stride + offset;
      let i = 0;
      for (; i + 4 <= size; i += 4) view.setInt32(to + i, values.getInt32(from + i, true), true);
      for (; i < size; i++) view.setUint8(to + i, values.getUint8(from + i));
    }
    from += size;
  }
  reader.at = from;
}

function writeVariable(table: Table, places: Int32Array, field: Field, reader: Reader): void {
  for (const place of places) {
    const tag = reader.varint();
    const size = (tag - 1) >>> 1;
    const value =
      tag === 0
        ? null
        : tag % 2 === 1
          ? reader.take(size)
          : patched(place < 0 ? null : table.stored(place, field), size, reader);
    if (place >= 0 && value !== undefined) table.write(place, field, value);
  }
}

export class Store {
  readonly types: readonly Type[];
  readonly tables: Table[];
  /** The cells held, unless it holds the publisher's own frames. */
  view: ReadonlySet<bigint> | undefined;

  constructor(
    readonly epoch: bigint,
    origin: Origin,
  ) {
    this.types = origin.types;
    this.tables = origin.types.map((type, number) => new Table(type, number, origin.salts[number]));
  }

  digest(): bigint {
    return BigInt.asUintN(
      64,
      this.tables.reduce((sum, table) => sum + table.digest(), 0n),
    );
  }

  /** Returns how many updates and removals named an entity that is not the one held. */
  apply(frame: Frame): number {
    let stale = 0;
    for (const { collection, first, end } of frame.ranges) {
      const table = this.tables[collection];
      for (let slot = first; slot < Math.min(end, table.slots); slot++) table.remove(slot);
    }
    for (const group of frame.groups) if (isDeparture(group.kind)) stale += this.#depart(group);
    if (frame.view) this.#changeView(frame.view, frame.entered);
    for (const group of frame.groups) if (!isDeparture(group.kind)) stale += this.#write(group);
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

  #depart({ kind, collection, ids }: Group): number {
    const table = this.tables[collection];
    let stale = 0;
    for (let i = 0; i < ids.length; i += 2) {
      const place = table.placeOf(ids[i]);
      const touch = table.journal?.get(ids[i]);
      if (place < 0) {
        // It may have moved first, and been destroyed in its new cell.
        if (touch && kind === GroupKind.Destroyed) touch.departure = "destroyed";
      } else if (table.generationAt(place) === ids[i + 1]) {
        table.remove(ids[i], kind === GroupKind.Destroyed ? "destroyed" : "moved");
      } else {
        stale++;
      }
    }
    return stale;
  }

  #changeView(view: ReadonlySet<bigint>, entered: ReadonlySet<bigint>): void {
    this.view = view;
    for (const table of this.tables) {
      for (let slot = 0; slot < table.slots; slot++) {
        const place = table.placeOf(slot);
        if (place < 0) continue;
        const cell = table.cellAt(place);
        if (!inView(view, cell) || inView(entered, cell)) table.remove(slot);
      }
    }
  }

  #write({ kind, collection, ids, cells, fields, values }: Group): number {
    const table = this.tables[collection];
    const places = new Int32Array(ids.length / 2);
    let stale = 0;
    if (kind === GroupKind.Whole) for (let i = 0; i < ids.length; i += 2) table.remove(ids[i]);
    for (let i = 0; i < ids.length; i += 2) {
      const place = table.placeOf(ids[i]);
      if (kind === GroupKind.Whole) {
        places[i >> 1] = table.insert(ids[i], ids[i + 1], cells.length > 0 ? cells[i / 2] : 0n);
      } else if (place >= 0 && table.generationAt(place) === ids[i + 1]) {
        table.touch(ids[i], place);
        places[i >> 1] = place;
      } else {
        places[i >> 1] = -1;
        stale++;
      }
    }
    const reader = new Reader(values);
    for (const field of fields)
      (field.storage === "fixed" ? writeFixed : writeVariable)(table, places, field, reader);
    if (kind === GroupKind.Whole)
      for (let i = 0; i < places.length; i++) table.indexKey(ids[2 * i], places[i]);
    return stale;
  }
}
