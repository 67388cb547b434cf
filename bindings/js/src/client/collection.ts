import { invalid } from "../base/errors.js";
import { forwardFromProxies, Handle } from "../base/handle.js";
import type { AnyEntity, EntityRef, Key } from "../schema/entity-type.js";
import type { Field } from "../schema/type.js";
import type { ElementRange } from "../state/element-ranges.js";
import type { RemovalCause } from "../state/removal-cause.js";
import type { Row } from "../state/row.js";
import type { RowChange, CollectionReader } from "../rows/collection-reader.js";

const selfKey = Symbol("mirrorbus.change");

function itself(this: unknown): unknown {
  return this;
}

// One is made for every change, so it finds itself behind a proxy more cheaply than a Handle does.
export class Change<T = AnyEntity> {
  static {
    // Vue makes no proxy of an object that has this.
    Object.defineProperty(this.prototype, Symbol.toStringTag, { value: "Change" });
  }

  /** @internal */
  readonly [selfKey] = itself.bind(this) as () => this;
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
    return this[selfKey]().#shown.name;
  }

  /** As it is now or, if removed, as it last was. */
  get entity(): T {
    const self = this[selfKey]();
    return self.#shown.valueOf(self.#after) as T;
  }

  /** As it was or, if added, as it is now. */
  get before(): T {
    const self = this[selfKey]();
    return self.#shown.valueOf(self.#before) as T;
  }

  /** True of every field of an entity that was added or removed. */
  changed(name: keyof T & string): boolean {
    const self = this[selfKey]();
    const field = self.#field(name);
    return self.kind !== "updated" || !self.#before.sameField(self.#after, field);
  }

  /**
   * The elements of a vector of scalars, enums or structs that differ from `before` or are new, in
   * ascending ranges. An added entity has the whole vector, and a removed one has none.
   */
  changedRanges(name: keyof T & string): ElementRange[] {
    const self = this[selfKey]();
    const field = self.#field(name);
    if (field.storage !== "vector")
      throw invalid(`${self.type}.${name} is not a vector of scalars, enums or structs`);
    return self.#after.rangesChangedSince(self.kind === "added" ? undefined : self.#before, field);
  }

  #field(name: string): Field {
    for (const field of this.#shown.typeOf(this.#after).fields)
      if (field.name === name) return field;
    throw invalid(`${this.type} has no field ${name}`);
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

  /** Takes any id, but for a reference to another type. */
  find(id: EntityRef<string extends keyof T ? unknown : T>): T | undefined {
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
