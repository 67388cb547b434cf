// What is known about an entity type. docs/reference/encoding.md has the rules.
import { Kind } from "../generated/mirrorbus/descriptor/kind.js";

export { Kind };

export interface Quantiser {
  minimum: number;
  maximum: number;
  precision: number;
  scale: number;
  lowest: number;
  highest: number;
  size: number;
  /** The range that it accepts, unless it clamps: its bounds, or the steps nearest them. */
  least: number;
  most: number;
  clamp: boolean;
  /** The struct is stored as quaternion.ts says. The bounds are those of its three codes. */
  quaternion: boolean;
}

export class Field {
  composite: Composite | null = null;
  /** A union member's number in the schema, or 0 if that is its `id`. */
  wideTag = 0n;
  enumValues: Map<string, bigint> | null = null;
  vector = false;
  arrayLength = 0;
  optional = false;
  required = false;
  /** A struct in a table, whose absence is stored. */
  mayBeAbsent = false;
  /** In a row, of the byte that says that this struct is absent; 0 if it has none. */
  absenceOffset = 0;
  quantiser: Quantiser | null = null;
  storage: "fixed" | "string" | "vector" | "nested" = "fixed";
  /** Of a fixed field, or of one element of a vector or an array. */
  size = 0;
  /** In a struct; for the entity's own fields, in a row. */
  offset = 0;
  /** The default's stored form. */
  fallback: Uint8Array | null = null;

  constructor(
    readonly name: string,
    readonly id: number,
    readonly kind: Kind,
  ) {}
}

export interface Composite {
  name: string;
  kind: Kind;
  fields: Field[];
  byId: Map<number, Field>;
  size: number;
  alignment: number;
}

export interface Type extends Composite {
  key: Field | null;
  /** What frames carry: `fields`, and then a bool for each that `mayBeAbsent`. */
  columns: Field[];
  descriptor: Uint8Array;
  rowBytes: number;
}

/** A row has its hash, and then the bytes that are hashed. */
export const rowAt = { cell: 8, slot: 16, generation: 20, fields: 24 } as const;
/** What a value of variable size takes in a row. */
export const handleBytes = 16;
export const maxDepth = 64;

export const isScalar = (kind: Kind) => kind <= Kind.Double;
export const scalarSizes: readonly number[] = [1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8];
