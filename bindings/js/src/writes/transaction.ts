import type { CollectionSet } from "../rows/collection-set.js";
import type { CollectionReader } from "../rows/collection-reader.js";
import { invalid, wrongState } from "../base/errors.js";
import { encodeTable } from "../schema/encode.js";
import type { EntityType, Init, Key, KeyRange } from "../schema/entity-type.js";
import { toCell } from "../state/cells.js";
import { Row } from "../state/row.js";

/** Predicts a mutation. It may run many times, and if it throws it has no effect. */
export type Mutator<Arguments> = (tx: Transaction, args: Arguments) => void;

// No collection has this slot.
const provisionalSlot = 0xfffffffen;
let provisionalIds = 0n;

/** Reads and writes every type of the mirror that has a key. It reads its own writes. */
export class Transaction {
  /** Who is calling. */
  readonly client: bigint;
  readonly #contents: CollectionSet;
  readonly #ids: bigint[];
  #idsUsed = 0;
  #undo: (() => void)[] | undefined = [];

  private constructor(contents: CollectionSet, client: bigint, ids: bigint[]) {
    this.client = client;
    this.#contents = contents;
    this.#ids = ids;
  }

  /**
   * `ids` keeps the provisional ids of one mutation from run to run. Returns the function that takes
   * the writes back, which is right only while no later ones lie on top. @internal
   */
  static run(
    contents: CollectionSet,
    client: bigint,
    ids: bigint[],
    body: (tx: Transaction) => void,
  ): () => void {
    const tx = new Transaction(contents, client, ids);
    const steps = tx.#undo ?? [];
    const undo = () => {
      for (const step of steps.splice(0).reverse()) step();
    };
    try {
      body(tx);
    } catch {
      // The authority may yet accept it.
      undo();
    }
    tx.#undo = undefined;
    return undo;
  }

  get<T, K extends Key>(type: EntityType<T, K>, key: NoInfer<K>): T | undefined {
    const shown = this.#of(type);
    return shown.valueOf(shown.find(shown.toKey(key))) as T | undefined;
  }

  /** Inserts or overwrites. With no cell, a new entity is in cell 0 and an old one stays. */
  put<T>(type: EntityType<T>, value: NoInfer<Init<T>>, cell?: bigint | number): void {
    const shown = this.#of(type);
    const stored = encodeTable(type.type, value);
    const { key } = Row.predicted(type.type, stored, 0n, 0n);
    const old = shown.find(key);
    const id =
      old?.id ??
      (this.#ids[this.#idsUsed++] ??=
        (BigInt.asUintN(32, ++provisionalIds) << 32n) | provisionalSlot);
    this.#write(shown, key, Row.predicted(type.type, stored, id, toCell(cell ?? old?.cell ?? 0n)));
  }

  /** Sets the fields given. False if there is no such entity. */
  edit<T, K extends Key>(
    type: EntityType<T, K>,
    key: NoInfer<K>,
    fields: NoInfer<Init<T>>,
    cell?: bigint | number,
  ): boolean {
    const shown = this.#of(type);
    const old = shown.find(shown.toKey(key));
    if (!old) return false;
    const stored = encodeTable(type.type, fields, type.name, 0, (field) => old.stored(field));
    const row = Row.predicted(type.type, stored, old.id, toCell(cell ?? old.cell));
    if (row.key !== old.key) throw invalid("a key cannot change");
    this.#write(shown, row.key, row);
    return true;
  }

  /** False if there is no such entity. */
  remove<K extends Key>(type: EntityType<unknown, K>, key: NoInfer<K>): boolean {
    const shown = this.#of(type);
    const old = shown.find(shown.toKey(key));
    if (old) this.#write(shown, old.key, undefined);
    return old !== undefined;
  }

  /** In order of key. */
  scan<T, K extends Key>(type: EntityType<T, K>, range: KeyRange<NoInfer<K>> = {}): T[] {
    const shown = this.#of(type);
    return shown.scan(range).map((row) => shown.valueOf(row) as T);
  }

  #of(type: EntityType<unknown>): CollectionReader {
    if (!this.#undo) throw wrongState("a transaction ends when its mutator returns");
    if (!type.type.key) throw invalid(`${type.name} has no key`);
    return this.#contents.of(type);
  }

  #write({ predicted }: CollectionReader, key: Key, row: Row | undefined): void {
    const old = predicted.get(key);
    this.#undo?.push(
      predicted.has(key) ? () => predicted.set(key, old) : () => predicted.delete(key),
    );
    predicted.set(key, row);
  }
}
