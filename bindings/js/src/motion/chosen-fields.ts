// The fields of one type that are read in the past: how to copy them, and what lies between copies.
import { invalid } from "../base/errors.js";
import { isAbsent } from "../schema/absent.js";
import type { AnyEntity } from "../schema/entity-type.js";
import { isScalar, Kind, scalarSizes, type Field, type Type } from "../schema/type.js";
import { blendAngle, blendLinear, blendRotation } from "./blend.js";
import type { MotionOptions } from "./motion-options.js";

const listedRules = ["position", "linear", "angles", "rotations", "stepped"] as const;
type Rule = (typeof listedRules)[number] | "teleports";
const isStepped = (rule: Rule) => rule === "stepped" || rule === "teleports";

type Scalar = number | bigint | boolean;

/** One field's value, with its scalars in order. It has none if it is null or absent. */
interface FieldValue {
  readonly value: unknown;
  readonly scalars: Scalar[] | undefined;
}
export type FieldValues = readonly FieldValue[];

function listScalars(value: unknown, out: Scalar[]): Scalar[] {
  if (typeof value !== "object") out.push(value as Scalar);
  else for (const part of Object.values(value as object)) listScalars(part, out);
  return out;
}

const sameScalars = (a: Scalar[] | undefined, b: Scalar[] | undefined) =>
  a && b ? a.length === b.length && a.every((scalar, i) => Object.is(scalar, b[i])) : a === b;

export const sameValues = (a: FieldValues, b: FieldValues): boolean =>
  a.every(({ scalars }, i) => sameScalars(scalars, b[i].scalars));

/** The field of each scalar in one element. */
const leavesOf = (field: Field): Field[] =>
  field.composite?.fields.flatMap((member) =>
    Array.from({ length: member.arrayLength || 1 }, () => leavesOf(member)).flat(),
  ) ?? [field];

/** An integer takes the nearest value that it can hold. */
function fitted(kind: Kind, number: number): number | bigint {
  if (kind >= Kind.Float) return kind === Kind.Float ? Math.fround(number) : number;
  const signed = kind % 2 === 1;
  const end = 2 ** (8 * scalarSizes[kind] - Number(signed));
  const most = Math.floor(end * (1 - 2 ** -53));
  const whole = Math.min(Math.max(Math.floor(number + 0.5), signed ? -end : 0), most);
  return kind >= Kind.Int64 ? BigInt(whole) : whole;
}

/** A value of the same shape as `like`, with numbers that come in order. */
function rebuilt(field: Field, like: unknown, next: (kind: Kind) => number): unknown {
  if (typeof like !== "object") return fitted(field.kind, next(field.kind));
  if (Array.isArray(like) || ArrayBuffer.isView(like))
    return (like as unknown[]).map((element) => rebuilt(field, element, next));
  const struct: Record<string, unknown> = {};
  for (const member of field.composite?.fields ?? [])
    struct[member.name] = rebuilt(member, (like as AnyEntity)[member.name], next);
  return struct;
}

export class ChosenFields {
  /** In microseconds. */
  readonly maxExtrapolation: number;
  readonly #fields: { field: Field; rule: Rule }[] = [];
  readonly #maxSpeed: number;
  readonly #fullTurn: number;

  /** An error names the field or the option at fault. */
  constructor(type: Type, options: MotionOptions<AnyEntity>) {
    const { maxSpeed = Infinity, fullTurn = 2 * Math.PI, maxExtrapolation = 50 } = options;
    if (!(maxSpeed > 0)) throw invalid("maxSpeed must be above zero");
    if (maxSpeed < Infinity && !options.position?.length)
      throw invalid("maxSpeed needs the fields of a position");
    if (!(fullTurn > 0 && fullTurn < Infinity))
      throw invalid("fullTurn must be finite and above zero");
    if (!(maxExtrapolation >= 0 && maxExtrapolation <= 1000))
      throw invalid("maxExtrapolation is between 0 and 1,000 milliseconds");
    this.#maxSpeed = maxSpeed;
    this.#fullTurn = fullTurn;
    this.maxExtrapolation = Math.floor(1000 * maxExtrapolation);
    for (const rule of listedRules) {
      if (typeof options[rule] === "string") throw invalid(`${rule} is a list of fields' names`);
      for (const name of options[rule] ?? []) this.#add(type, name, rule);
    }
    if (this.#fields.length === 0) throw invalid(`no field of ${type.name} is chosen`);
    if (options.teleports !== undefined) this.#add(type, options.teleports, "teleports");
  }

  copy(entity: AnyEntity): FieldValues {
    return this.#fields.map(({ field }) => {
      const value = entity[field.name];
      return {
        value,
        scalars: value === null || isAbsent(value) ? undefined : listScalars(value, []),
      };
    });
  }

  /** Whether the entity must jump from one to the other, where it would have taken this long. */
  isTeleport(from: FieldValues, to: FieldValues, seconds: number): boolean {
    let squares = 0;
    for (const [place, { rule }] of this.#fields.entries()) {
      const [a, b] = [from[place].scalars, to[place].scalars];
      if (rule === "teleports" && !sameScalars(a, b)) return true;
      if (rule !== "position" || !b || a?.length !== b.length) continue;
      for (let i = 0; i < a.length; i++) squares += (Number(b[i]) - Number(a[i])) ** 2;
    }
    return Math.sqrt(squares) > this.#maxSpeed * seconds;
  }

  /**
   * The chosen fields, by name. At a fraction of exactly 0, `to` is not read. A field whose size
   * differs, or that has no value at one end, is stepped.
   */
  blend(from: FieldValues, to: FieldValues, fraction: number): AnyEntity {
    const out: Record<string, unknown> = {};
    for (const [place, { field, rule }] of this.#fields.entries()) {
      const [a, b] = [from[place].scalars, fraction === 0 ? undefined : to[place].scalars];
      out[field.name] =
        isStepped(rule) || !b || a?.length !== b.length
          ? (fraction < 1 ? from : to)[place].value
          : rebuilt(field, from[place].value, this.#between(rule, a, b, fraction));
    }
    return out;
  }

  /** Gives the numbers between two values, one at each call. */
  #between(rule: Rule, a: Scalar[], b: Scalar[], fraction: number): (kind: Kind) => number {
    let next = 0;
    let rotation: number[] = [];
    return (kind) => {
      const i = next++;
      const [from, to] = [Number(a[i]), Number(b[i])];
      if (rule === "angles")
        return blendAngle(from, to, fraction, this.#fullTurn, kind < Kind.Float);
      if (rule !== "rotations") return blendLinear(from, to, fraction);
      if (i % 4 === 0)
        rotation = blendRotation(
          a.slice(i, i + 4) as number[],
          b.slice(i, i + 4) as number[],
          fraction,
        );
      return rotation[i % 4];
    };
  }

  #add(type: Type, name: string, rule: Rule): void {
    const field = type.fields.find((each) => each.name === name);
    if (!field) throw invalid(`${type.name} has no field ${name}`);
    const refusal = (cause: string) => invalid(`${type.name}.${name} ${cause}`);
    if (this.#fields.some((each) => each.field === field)) throw refusal("is chosen twice");
    if (field === type.key) throw refusal("is the key, which never changes");
    if (!isScalar(field.kind) && field.kind !== Kind.Struct)
      throw refusal("is not a scalar, a struct or a vector of them");
    this.#fields.push({ field, rule });
    if (isStepped(rule)) return;
    const leaves = leavesOf(field);
    if (leaves.some(({ kind, enumValues }) => kind === Kind.Bool || enumValues))
      throw refusal("holds a bool or an enum, so it can only be stepped");
    const alike = leaves.every(({ kind }) => kind >= Kind.Float && kind === leaves[0].kind);
    if (rule === "rotations" && (leaves.length !== 4 || !alike))
      throw refusal("is not a struct of four floats or of four doubles, as a rotation is");
    if (rule !== "rotations" && field.quantiser?.quaternion)
      throw refusal("is a quaternion, so it belongs among the rotations");
  }
}
