// The entity that holds the events of one commit and one cell. docs/reference/protocol-events.md
// has its format.
import { noBytes, Reader } from "../base/bytes.js";
import { decodeField } from "../schema/decode.js";
import type { Type } from "../schema/type.js";
import { Row } from "./row.js";
import type { Store } from "./store.js";
import type { Table } from "./table.js";

export interface EventBatch {
  cell: bigint;
  /** Of the publisher that emitted them. */
  epoch: bigint;
  commit: bigint;
  tick: bigint;
  /** The commit's, in microseconds since 1970. */
  time: bigint;
  /** When the cell's numbering began, in milliseconds after the epoch did. */
  series: bigint;
  first: bigint;
  /** It stays when the events are dropped. */
  count: number;
  /** In a client's own cell: the low bits of its record's opener. */
  opener: number;
  packedEvents: Uint8Array;
}

export interface PackedEvent {
  /** Among all the events of its commit. */
  place: number;
  collection: number;
  /** In milliseconds, or 0 for none. */
  lifetime: number;
  fields: Uint8Array;
}

/** In microseconds since 1970. */
export const startOfEpoch = (epoch: bigint) => ((epoch >> 20n) - 1n) * 1000n;

export function findEventBatches(store: Store): Table | undefined {
  return store.tables.find(({ type: { name, key, fields } }) => {
    const packed = name === "mirrorbus.builtin.EventBatch" && !key ? fields.at(0) : undefined;
    return packed?.storage === "vector" && packed.size === 1;
  });
}

/** Undefined if its header is malformed. */
export function parseBatch(row: Row, storeEpoch: bigint): EventBatch | undefined {
  const reader = new Reader(row.stored(row.type.fields[0]) ?? noBytes);
  try {
    const epoch = reader.wideVarint() || storeEpoch;
    return {
      cell: row.cell,
      epoch,
      commit: reader.wideVarint(),
      tick: reader.wideVarint(),
      time: BigInt.asIntN(64, startOfEpoch(epoch) + reader.wideVarint()),
      series: reader.wideVarint(),
      first: reader.wideVarint(),
      count: reader.varint(),
      opener: reader.varint(),
      packedEvents: reader.bytes.subarray(reader.at),
    };
  } catch {
    return undefined;
  }
}

/** They end before the first that is malformed. */
export function eventsOf({ packedEvents, count }: EventBatch): PackedEvent[] {
  const reader = new Reader(packedEvents);
  const events: PackedEvent[] = [];
  try {
    while (!reader.done && events.length < count) {
      events.push({
        place: reader.varint(),
        collection: reader.varint(),
        lifetime: reader.varint(),
        fields: reader.take(reader.varint()),
      });
    }
  } catch {
    // The rest count as missed.
  }
  return events;
}

/** `type` is the topic's own version. Undefined if the fields are malformed. */
export function decodeEvent(type: Type, fields: Uint8Array, cell: bigint): Row | undefined {
  const reader = new Reader(fields);
  const stored: (Uint8Array | null)[] = [];
  try {
    for (const field of type.fields) {
      const fixed = field.storage === "fixed";
      const tag = fixed && !field.mayBeAbsent ? 2 * field.size + 1 : reader.varint();
      const value = tag === 0 ? null : reader.take(tag >>> 1);
      stored.push(value);
      if (!value) continue;
      if (tag % 2 === 0 || (fixed && value.length !== field.size)) return undefined;
      if (field.storage === "vector" && value.length % field.size !== 0) return undefined;
      if (field.storage === "nested") decodeField(field, value);
    }
  } catch {
    return undefined;
  }
  return reader.done ? Row.predicted(type, stored, 0n, cell) : undefined;
}
