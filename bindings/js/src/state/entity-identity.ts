// The id and the cell that each entity carries in a hidden member.
import type { EntityRef } from "../schema/entity-type.js";

/** @internal */
export const identityKey = Symbol("mirrorbus.identity");

/** An entity's id, plus its cell times 2^64. As a primitive, it shows through any proxy. */
function identityOf(entity: object): bigint {
  const identity = (entity as Partial<Record<symbol, bigint>>)[identityKey];
  if (identity === undefined) throw new TypeError("that is not an entity from a mirror");
  return identity;
}

/** An entity's id, as `EntityId::bits` in C++. It never names another entity. */
export const idOf = (entity: object): bigint => BigInt.asUintN(64, identityOf(entity));
/** The id, typed as a reference to an entity of this type. */
export const refOf = <T extends object>(entity: T): EntityRef<T> => idOf(entity);
export const cellOf = (entity: object): bigint => identityOf(entity) >> 64n;

/** A copy of an entity, with the same id and cell. @internal */
export const changedCopy = <T extends object>(entity: T, changes: object): T =>
  Object.defineProperty({ ...entity, ...changes }, identityKey, {
    value: identityOf(entity),
    configurable: true,
  });
