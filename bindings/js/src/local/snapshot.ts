// A verified state in a form that can be stored. Its rows are the bytes that the digest covers.
import { viewOf } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import { readDescriptor } from "../schema/descriptor.js";
import { rowAt } from "../schema/type.js";
import { allPublic } from "../state/cells.js";
import { longValue } from "../state/row.js";
import { Store } from "../state/store.js";
import type { Table } from "../state/table.js";
import type { CommitInfo } from "../sync/status.js";

interface TableSnapshot {
  descriptor: Uint8Array;
  salt: number;
  rows: Uint8Array;
  /** The values that do not fit in their rows, in order of row and field. */
  longValues: (Uint8Array | null)[];
}

export interface Snapshot {
  epoch: bigint;
  commit: CommitInfo;
  view: ReadonlySet<bigint> | undefined;
  tables: TableSnapshot[];
}

const variableFields = ({ type }: Table) =>
  type.fields.filter(({ storage }) => storage !== "fixed");

function snapshotOfTable(table: Table): TableSnapshot {
  const { stride } = table;
  const { bytes } = table.memory;
  const fields = variableFields(table);
  const rows = new Uint8Array(table.size * stride);
  const longValues = [];
  let to = 0;
  for (const slot of table.slots()) {
    const place = table.placeOf(slot);
    rows.set(bytes.subarray(place * stride, (place + 1) * stride), to);
    for (const field of fields)
      if (rows[to + field.offset] === longValue)
        longValues.push(table.longAt(place, field)?.keep() ?? null);
    to += stride;
  }
  return { descriptor: table.type.descriptor, salt: table.salt, rows, longValues };
}

export function snapshotOf({ epoch, view, tables }: Store, commit: CommitInfo): Snapshot {
  return { epoch, commit, view, tables: tables.map(snapshotOfTable) };
}

function fill(table: Table, { rows, longValues }: TableSnapshot): void {
  const view = viewOf(rows);
  const fields = variableFields(table);
  for (let at = 0, next = 0; at < rows.length; at += table.stride) {
    const place = table.insert(
      view.getUint32(at + rowAt.slot, true),
      view.getUint32(at + rowAt.generation, true),
      view.getInt32(at + rowAt.cell, true),
      view.getInt32(at + rowAt.cell + 4, true),
    );
    table.memory.bytes.set(
      rows.subarray(at + rowAt.fields, at + table.stride),
      place * table.stride + rowAt.fields,
    );
    for (const field of fields)
      if (rows[at + field.offset] === longValue) table.write(place, field, longValues[next++]);
  }
}

/** Throws unless the state has the digest that it was verified with. */
export function storeOf({ epoch, commit, view, tables }: Snapshot): Store {
  const types = tables.map(({ descriptor }) => readDescriptor(descriptor));
  const store = new Store(epoch, { types, slots: [], salts: tables.map(({ salt }) => salt) });
  store.view = view;
  store.tables.forEach((table, i) => {
    fill(table, tables[i]);
  });
  demand(store.digest() === commit.digest, "the stored state does not have its digest");
  return store;
}

/** For a state that another client stored. */
export function removePrivateRows(store: Store): void {
  for (const table of store.tables) {
    for (const slot of table.slots())
      if (table.cellAt(table.placeOf(slot)) > allPublic) table.remove(slot);
  }
}

export function sizeOf({ tables }: Snapshot): number {
  let size = 0;
  for (const { rows, longValues } of tables) {
    size += rows.length;
    for (const value of longValues) size += value?.length ?? 0;
  }
  return size;
}
