// Whether two versions of a type can read each other. docs/guide/schemas.md has the rules.
import { sameBytes } from "../base/bytes.js";
import { wrongState } from "../base/errors.js";
import { Kind, type Composite, type Field, type Type } from "./type.js";

function spell({ kind, vector, arrayLength, optional, quantiser }: Field): string {
  const element = Kind[kind].toLowerCase();
  const type = vector ? `[${element}]` : arrayLength ? `[${element}:${arrayLength}]` : element;
  const plain = `${type}${optional ? " = null" : ""}`;
  if (!quantiser) return plain;
  const { quaternion, minimum, maximum, precision } = quantiser;
  const range = quaternion ? "quaternion" : `min: ${minimum}, max: ${maximum}`;
  return `${plain} (${range}, precision: ${precision})`;
}

export function checkCompatible(ours: Type, theirs: Type): void {
  const faults: string[] = [];
  const seen = new Map<Composite, Set<Composite>>();
  const pairs: [Composite, Composite][] = [[ours, theirs]];
  if (ours.key?.id !== theirs.key?.id) faults.push("the key differs");

  for (const [mine, other] of pairs) {
    if (
      mine.kind === Kind.Struct &&
      (mine.size !== other.size || mine.fields.length !== other.fields.length)
    ) {
      faults.push(`the struct ${mine.name} differs`);
    }
    const byName = new Map(other.fields.map((field) => [field.name, field]));
    for (const field of mine.fields) {
      const name = `${mine.name}.${field.name}`;
      const namesake = byName.get(field.name);
      if (namesake && namesake.id !== field.id && mine.kind !== Kind.Struct) {
        faults.push(`${name} has id ${field.id} here and ${namesake.id} there`);
      }
      const match = other.byId.get(field.id);
      if (!match) continue;
      if (field.wideTag !== match.wideTag) faults.push(`${name} has another number`);
      if (spell(field) !== spell(match)) {
        faults.push(`${name} is ${spell(field)} here and ${spell(match)} there`);
        continue;
      }
      if (mine !== ours && mine.kind === Kind.Table && !sameBytes(field.fallback, match.fallback)) {
        faults.push(`${name} has another default`);
      }
      for (const [label, value] of field.enumValues ?? []) {
        if ((match.enumValues?.get(label) ?? value) !== value)
          faults.push(`${name} has another number for ${label}`);
      }
      if (!field.composite || !match.composite) continue;
      const partners = seen.get(field.composite) ?? new Set();
      if (!partners.has(match.composite)) pairs.push([field.composite, match.composite]);
      seen.set(field.composite, partners.add(match.composite));
    }
  }
  if (faults.length > 0) {
    throw wrongState(`${ours.name} does not match the publisher's: ${faults.join("; ")}`);
  }
}
