import { forwardFromProxies, Handle } from "../base/handle.js";
import { readDescriptor } from "./descriptor.js";
import type { Type } from "./type.js";

/** An object is the value of a key that is a struct. */
export type Key = string | number | bigint | boolean | object;

/** An entity whose type is known only at run time. */
export type AnyEntity = Readonly<Record<string, unknown>>;

declare const target: unique symbol;

/**
 * The id of a `T`, as a field with `entity_ref` holds it. A plain `bigint` passes for one, and a
 * reference to another type does not.
 */
export type EntityRef<T> = bigint & { readonly [target]?: T };

/** What may be given for a `T`. Fields may be left out, and a `bigint` may be an exact number. */
export type Init<T> = T extends bigint
  ? T | number
  : T extends string | number | boolean | null
    ? T
    : T extends ArrayLike<infer Element>
      ? ArrayLike<Init<Element>>
      : T extends object
        ? { readonly [Name in keyof T]?: Init<T[Name]> }
        : T;

/** An entity type, whose entities are `T` and whose key is `K`. */
export interface EntityType<T = AnyEntity, K extends Key = Key> {
  /** With its namespace. */
  readonly name: string;
  /** Never set: it only carries the types. */
  readonly types?: { entity: T; key: K };
  /** @internal */
  readonly type: Type;
}

/** @internal */
export class EntityTypeHandle extends Handle {
  static {
    forwardFromProxies(this, "EntityType");
  }

  readonly name: string;
  readonly #type: Type;

  constructor(type: Type) {
    super();
    this.name = type.name;
    this.#type = type;
  }

  get type(): Type {
    return this.#type;
  }
}

/** For the code that `mirrorbus gen --lang ts` writes. */
export function entityType<T, K extends Key>(descriptor: string): EntityType<T, K> {
  const type = readDescriptor(Uint8Array.from(atob(descriptor), (letter) => letter.charCodeAt(0)));
  return new EntityTypeHandle(type);
}

export interface KeyRange<K = Key> {
  from?: K;
  before?: K;
  /** For keys that are strings. */
  prefix?: string;
  limit?: number;
}
