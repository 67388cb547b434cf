import { invalid } from "../base/errors.js";
import { forwardFromProxies, Handle } from "../base/handle.js";
import type { AnyEntity, Key } from "../schema/entity-type.js";
import type { RemovalCause } from "../state/removal-cause.js";
import { rowOf, type Row } from "../state/row.js";
import type { RowChange, CollectionReader } from "../rows/collection-reader.js";

/** An entity's id, as `EntityId::bits` in C++. It never names another entity. */
export const idOf = (entity: object): bigint => rowOf(entity).id;
export const cellOf = (entity: object): bigint => rowOf(entity).cell;

export class Change<T = AnyEntity> extends Handle {
  static {
    forwardFromProxies(this, "Change");
  }

  readonly kind: "added" | "updated" | "removed";
  /** Of a removal. */
  readonly cause: RemovalCause | undefined;
  /** Whether `cause` is "leftView". */
  readonly leftView: boolean;
  readonly #shown: CollectionReader;
  readonly #before: Row;
  readonly #after: Row;

  /** @internal */
  constructor(shown: CollectionReader, { before, after, cause = "destroyed" }: RowChange) {
    super();
    const either = after ?? before;
    if (!either) throw new TypeError("a change needs an entity");
    this.kind = !before ? "added" : after ? "updated" : "removed";
    this.cause = after ? undefined : cause;
    this.leftView = this.cause === "leftView";
    this.#shown = shown;
    this.#before = before ?? either;
    this.#after = either;
  }

  /** The entity type's full name. */
  get type(): string {
    return this.#shown.name;
  }

  /** As it is now or, if removed, as it last was. */
  get entity(): T {
    return this.#shown.valueOf(this.#after) as T;
  }

  /** As it was or, if added, as it is now. */
  get before(): T {
    return this.#shown.valueOf(this.#before) as T;
  }

  /** True of every field of an entity that was added or removed. */
  changed(name: keyof T & string): boolean {
    const field = this.#shown.typeOf(this.#after).fields.find((other) => other.name === name);
    if (!field) throw invalid(`${this.type} has no field ${name}`);
    return this.kind !== "updated" || !this.#before.sameField(this.#after, field);
  }
}

/** A mirror's entities of one type. Each is a plain object that is replaced when it changes. */
export class Collection<T = AnyEntity, K extends Key = Key> extends Handle implements Iterable<T> {
  static {
    forwardFromProxies(this, "Collection");
  }

  readonly #shown: CollectionReader;

  /** @internal */
  constructor(shown: CollectionReader) {
    super();
    this.#shown = shown;
  }

  get size(): number {
    return this.#shown.size;
  }

  get(key: K): T | undefined {
    return this.#shown.valueOf(this.#shown.find(this.#shown.toKey(key))) as T | undefined;
  }

  find(id: bigint): T | undefined {
    return this.#shown.valueOf(this.#shown.findId(id)) as T | undefined;
  }

  *[Symbol.iterator](): Iterator<T> {
    // A copy, so that the loop's body may mutate or wait.
    for (const row of [...this.#shown]) yield this.#shown.valueOf(row) as T;
  }

  /** Tells of real changes from now on, removals first. Returns the function that stops it. */
  onChange(listener: (change: Change<T>) => void): () => void {
    this.#shown.watch();
    return this.#shown.listeners.add((change) => {
      listener(new Change(this.#shown, change));
    });
  }
}
