// A mirror's collections by name, bound to whichever store it now has.
import { invalid, wrongState } from "../base/errors.js";
import { unproxied } from "../base/handle.js";
import { checkCompatible } from "../schema/compatible.js";
import { EntityTypeHandle, type EntityType } from "../schema/entity-type.js";
import type { Type } from "../schema/type.js";
import type { Store } from "../state/store.js";
import { Listeners } from "../base/listeners.js";
import { CollectionReader, type RowChange } from "./collection-reader.js";

export type Changes = Map<CollectionReader, RowChange[]>;

const isBuiltin = (name: string) => name.startsWith("mirrorbus.builtin.");

export class CollectionSet {
  readonly #all = new Map<string, CollectionReader>();
  readonly #anyListeners = new Listeners<[CollectionReader, RowChange]>();
  readonly #types: readonly EntityType<unknown>[];
  #store: Store | undefined;

  /** With no types, it has whichever the publisher has. */
  constructor(types: readonly EntityType<unknown>[]) {
    this.#types = types.map(unproxied);
    for (const { name, type } of this.#types) {
      if (this.#all.has(name)) throw invalid(`${name} is listed twice`);
      this.#all.set(name, new CollectionReader(name, type));
    }
  }

  get publishedTypes(): EntityType[] {
    return (this.#store?.types ?? [])
      .filter(({ name }) => !isBuiltin(name))
      .map((type) => new EntityTypeHandle(type));
  }

  of(given: EntityType<unknown> | string): CollectionReader {
    const type = unproxied(given);
    const name = typeof type === "string" ? type : type.name;
    const builtin = typeof type !== "string" && isBuiltin(name) ? type.type : undefined;
    let shown = this.#all.get(name);
    if (!shown) {
      if (!builtin && (this.#types.length > 0 || isBuiltin(name)))
        throw invalid(`${name} is not among the mirror's types`);
      shown = new CollectionReader(name, builtin);
      this.#all.set(name, shown);
      this.#bind(shown);
      shown.takeChanges(undefined);
      if (!builtin && this.#anyListeners.any) shown.watch();
    }
    if (typeof type !== "string" && !shown.ownType && !this.#store?.types.includes(type.type)) {
      throw invalid(`list ${name} in the types given to subscribe`);
    }
    return shown;
  }

  onAnyChange(listener: (shown: CollectionReader, change: RowChange) => void): () => void {
    for (const shown of this.#all.values()) if (!isBuiltin(shown.name)) shown.watch();
    return this.#anyListeners.add(listener);
  }

  check(published: readonly Type[]): void {
    for (const type of published) {
      const own = this.#all.get(type.name)?.ownType;
      if (own) checkCompatible(own, type);
    }
    const names = published.map(({ name }) => name).filter((name) => !isBuiltin(name));
    if (this.#types.length > 0 && !this.#types.some(({ name }) => names.includes(name))) {
      throw wrongState(`the topic has none of the mirror's types, but [${names.join(", ")}]`);
    }
  }

  bind(store: Store | undefined): void {
    if (store === this.#store) return;
    if (this.#types.length === 0)
      for (const { name } of store?.types ?? []) if (!isBuiltin(name)) this.of(name);
    this.#store = store;
    for (const shown of this.#all.values()) this.#bind(shown);
  }

  dropPredictions(): void {
    for (const shown of this.#all.values()) shown.predicted.clear();
  }

  /** Tells listeners what changed since the last call, and returns that. */
  announce(): Changes {
    const changes: Changes = new Map();
    for (const shown of this.#all.values())
      changes.set(shown, shown.takeChanges(this.#store?.view));
    for (const removals of [true, false]) {
      for (const [shown, list] of changes) {
        for (const change of list) {
          if (!change.after !== removals) continue;
          shown.listeners.notify(change);
          if (!isBuiltin(shown.name)) this.#anyListeners.notify(shown, change);
        }
      }
    }
    return changes;
  }

  #bind(shown: CollectionReader): void {
    shown.bind(this.#store?.tables.find((table) => table.type.name === shown.name));
  }
}
