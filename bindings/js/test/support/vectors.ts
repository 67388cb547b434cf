// Reads the conformance vectors, and puts a mirror's entities in their terms.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeField } from "../../src/schema/decode.js";
import { Kind } from "../../src/schema/type.js";
import type { Composite, Field } from "../../src/schema/type.js";
import { source } from "./programs.js";

export interface Named {
  type: string;
  id: string;
  kind?: string;
}
export interface Step {
  in: "epoch" | "beat" | "live" | "reply";
  epoch: string;
  commit: string;
  digest: string;
  to?: string;
  frame?: string;
  out: { entities: (Named & { cell: string; value: unknown })[] };
}

export const vectorFolder = join(source, "tests/conformance/vectors");

export function readVector(file: string): Step[] {
  const text = readFileSync(join(vectorFolder, file), "utf8");
  // JSON.parse would round long integers.
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line.replace(/(?<=[:,[])-?\d{16,}(?=[,}\]])/g, '"$&"')) as Step);
}

/** The name and the steps of each vector in a folder of tests/conformance. */
export function vectorsIn(name: string): [string, unknown[]][] {
  const folder = join(source, "tests/conformance", name);
  const files = readdirSync(folder).filter((file) => file.endsWith(".jsonl"));
  if (files.length === 0) throw new Error(`${folder} has no vectors`);
  return files.map((file) => {
    const lines = readFileSync(join(folder, file), "utf8").trim().split("\n");
    return [file, lines.map((line) => JSON.parse(line) as unknown)];
  });
}

export function sorted<T extends Named>(list: T[]): T[] {
  const place = ({ kind, type, id }: Named) =>
    `${kind === "removed" ? 0 : 1} ${type} ${id.padStart(20, "0")}`;
  return list.sort((a, b) => (place(a) < place(b) ? -1 : 1));
}

const arrays = new Map<Kind, { from(list: never[]): unknown }>([
  [Kind.Uint8, Uint8Array],
  [Kind.Int16, Int16Array],
  [Kind.Uint32, Uint32Array],
  [Kind.Int64, BigInt64Array],
]);

function element(field: Field, json: unknown, tag: unknown): unknown {
  const { kind, composite } = field;
  if (composite && kind === Kind.Union) {
    const member = composite.fields.find(({ name }) => name === tag);
    return member ? { kind: tag, value: element(member, json, undefined) } : null;
  }
  if (composite) return fromJson(composite, json);
  if (kind === Kind.String || kind === Kind.Bool) return json;
  const number = (field.enumValues?.get(json as string) ?? json) as number | string | bigint;
  if (kind === Kind.Int64) return BigInt(number);
  if (kind === Kind.Uint64) return BigInt.asUintN(64, BigInt(number));
  return kind === Kind.Float ? Math.fround(Number(number)) : Number(number);
}

/** What a value in FlatBuffers' JSON form should be in JavaScript. */
export function fromJson(composite: Composite, json: unknown): object {
  const members = json as Record<string, unknown>;
  return Object.fromEntries(
    composite.fields.map((field) => {
      const value = members[field.name];
      const tags = members[`${field.name}_type`];
      if (value == null) return [field.name, field.mayBeAbsent ? decodeField(field, null) : null];
      if (!Array.isArray(value)) return [field.name, element(field, value, tags)];
      const list = value.map((one, i) => element(field, one, (tags as unknown[] | undefined)?.[i]));
      return [field.name, arrays.get(field.kind)?.from(list as never[]) ?? list];
    }),
  );
}
