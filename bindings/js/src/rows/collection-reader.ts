// What the application sees of one type: a table with predictions on top, and how that changed.
import { sameBytes } from "../base/bytes.js";
import { encodeField } from "../schema/encode.js";
import type { Key, KeyRange } from "../schema/entity-type.js";
import { Kind, type Type } from "../schema/type.js";
import { Journal, type RowChange } from "../state/journal.js";
import { compareKeys, lowerBound, structKey } from "../state/key-order.js";
import { causeOfRemoval, type View } from "../state/removal-cause.js";
import type { Row } from "../state/row.js";
import type { Table } from "../state/table.js";
import { Listeners } from "../base/listeners.js";

export type { RowChange };

export class CollectionReader {
  readonly listeners = new Listeners<[RowChange]>();
  /** By key. A key with no row is predicted to be removed. */
  readonly predicted = new Map<Key, Row | undefined>();
  #table: Table | undefined;
  /** Its own type, if that is not the same version as the table's. */
  #otherType: Type | undefined;
  #watched = false;
  /** As of the last `takeChanges`. */
  #toldTable: Table | undefined;
  #toldPredicted = new Map<Key, Row | undefined>();

  /** With no type of its own, it reads the publisher's. */
  constructor(
    readonly name: string,
    readonly ownType?: Type,
  ) {}

  get size(): number {
    let size = this.#table?.size ?? 0;
    for (const [key, row] of this.predicted)
      size += Number(row !== undefined) - Number(this.#table?.find(key) !== undefined);
    return size;
  }

  /** From now on, old values are kept. */
  watch(): void {
    this.#watched = true;
    if (this.#table) this.#table.journal ??= new Journal();
  }

  bind(table: Table | undefined): void {
    this.#table = table;
    const same = sameBytes(this.ownType?.descriptor ?? null, table?.type.descriptor ?? null);
    this.#otherType = same ? undefined : this.ownType;
    if (this.#watched) this.watch();
  }

  typeOf(row: Row): Type {
    return this.ownType ?? row.type;
  }

  valueOf(row: Row | undefined): unknown {
    return row?.value(this.typeOf(row));
  }

  /** Lets an exact number stand for a 64-bit key. */
  toKey(key: Key): Key {
    const field = (this.ownType ?? this.#table?.type)?.key;
    if (field?.composite) return structKey(field, encodeField(field, key) ?? new Uint8Array());
    return typeof key === "number" &&
      (field?.kind === Kind.Int64 || field?.kind === Kind.Uint64) &&
      Number.isSafeInteger(key)
      ? BigInt(key)
      : key;
  }

  find(key: Key): Row | undefined {
    return this.predicted.has(key) ? this.predicted.get(key) : this.confirmed(key);
  }

  confirmed(key: Key): Row | undefined {
    return this.#table?.find(key);
  }

  findId(id: bigint): Row | undefined {
    const row = this.#table?.row(Number(id & 0xffffffffn));
    if (row?.id === id && !this.#hidden(row)) return row;
    return [...this.predicted.values()].find((other) => other?.id === id);
  }

  *[Symbol.iterator](): Generator<Row> {
    for (const row of this.#table ?? []) if (!this.#hidden(row)) yield row;
    for (const row of this.predicted.values()) if (row) yield row;
  }

  scan({ prefix, limit = Infinity, ...ends }: KeyRange): Row[] {
    const [from, before] = [ends.from, ends.before].map((end) => end && this.toKey(end));
    const first =
      prefix !== undefined && (from === undefined || compareKeys(from, prefix) < 0) ? prefix : from;
    const within = (key: Key) =>
      (first === undefined || compareKeys(key, first) >= 0) &&
      (before === undefined || compareKeys(key, before) < 0) &&
      (prefix === undefined || (typeof key === "string" && key.startsWith(prefix)));
    const sorted = this.#table?.sortedKeys() ?? [];
    const keys: Key[] = [];
    for (
      let i = first === undefined ? 0 : lowerBound(sorted, first);
      i < sorted.length && keys.length < limit && within(sorted[i]);
      i++
    ) {
      if (!this.predicted.has(sorted[i])) keys.push(sorted[i]);
    }
    for (const key of this.predicted.keys()) if (within(key)) keys.push(key);
    return keys
      .sort(compareKeys)
      .flatMap((key) => this.find(key) ?? [])
      .slice(0, limit);
  }

  /** The net changes since the last call. */
  takeChanges(view: View): RowChange[] {
    let changes: RowChange[] = [];
    if (this.#watched) {
      changes =
        this.#toldTable === this.#table
          ? this.#journalChanges(view)
          : this.#realOnes(this.#swapChanges(view));
      if (this.predicted.size + this.#toldPredicted.size > 0)
        changes = this.#realOnes(this.#withPredictions(changes));
    }
    this.#toldTable = this.#table;
    if (this.predicted.size + this.#toldPredicted.size > 0)
      this.#toldPredicted = new Map(this.predicted);
    return changes;
  }

  #hidden(row: Row): boolean {
    return this.predicted.size > 0 && this.predicted.has(row.key);
  }

  #journalChanges(view: View): RowChange[] {
    const changes: RowChange[] = [];
    const table = this.#table;
    if (!table?.journal) return changes;
    const type = this.#otherType;
    for (const entry of table.journal.entries) {
      const { slot, before } = entry;
      const after = (entry.after = table.row(slot));
      if (before && after?.sameGeneration(before)) {
        const same = type ? before.sameEntity(after, type) : before.sameWords(after);
        if (!same) changes.push(entry);
        continue;
      }
      if (before) {
        const cause = causeOfRemoval(before.cell, view, table.journal.departureOf(slot));
        changes.push({ before, after: undefined, cause });
      }
      if (after) changes.push({ before: undefined, after });
    }
    table.journal.clear();
    return changes;
  }

  #swapChanges(view: View): RowChange[] {
    const name = (row: Row) => (row.type.key ? row.key : row.id);
    const removal = (before: Row) => ({
      before,
      after: undefined,
      cause: causeOfRemoval(before.cell, view),
    });
    const old = new Map<Key, Row>();
    const changes: RowChange[] = [];
    for (const before of this.#toldTable ?? []) {
      // After a gap, two may share a key.
      if (old.has(name(before))) changes.push(removal(before));
      else old.set(name(before), before);
    }
    for (const after of this.#table ?? []) {
      changes.push({ before: old.get(name(after)), after });
      old.delete(name(after));
    }
    for (const before of old.values()) changes.push(removal(before));
    return changes;
  }

  /** Keys that are or were predicted are compared by what was shown, whatever the table did. */
  #withPredictions(ofTable: RowChange[]): RowChange[] {
    const keys = new Set([...this.#toldPredicted.keys(), ...this.predicted.keys()]);
    const earlier = new Map<Key, Row | undefined>();
    const changes = ofTable.filter(({ before, after }) => {
      const key = (before ?? after)?.key ?? "";
      if (keys.has(key)) earlier.set(key, before ?? earlier.get(key));
      return !keys.has(key);
    });
    for (const key of keys) {
      const source = [this.#toldPredicted, earlier].find((rows) => rows.has(key));
      changes.push({
        before: source ? source.get(key) : this.confirmed(key),
        after: this.find(key),
      });
    }
    return changes;
  }

  #realOnes(changes: RowChange[]): RowChange[] {
    const real: RowChange[] = [];
    for (const change of changes) {
      const { before, after } = change;
      if (!before || !after) {
        if (before ?? after) real.push(change);
        continue;
      }
      const type = this.typeOf(after);
      if (type !== this.typeOf(before) && !sameBytes(type.descriptor, before.type.descriptor)) {
        real.push({ ...change, after: undefined }, { ...change, before: undefined });
      } else if (!before.sameEntity(after, type)) {
        real.push(change);
      }
    }
    return real;
  }
}
