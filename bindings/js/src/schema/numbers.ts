// A column of fixed size as a row of unsigned integers. docs/reference/protocol-frames.md has the rules.
import { scalarSizes, type Field } from "./type.js";

/** One number of a column. Its `offset` is in the entity's row. */
export interface ColumnNumber {
  offset: number;
  size: number;
}

const maxNumbers = 64;
const known = new WeakMap<Field, readonly ColumnNumber[]>();

/** Adds the sizes of a scalar's or a struct's numbers. Beyond the limit, it may leave some out. */
function addSizes({ kind, composite }: Field, sizes: number[]): void {
  if (!composite) {
    sizes.push(scalarSizes[kind]);
    return;
  }
  let end = 0;
  const padTo = (offset: number) => {
    for (; end < offset && sizes.length <= maxNumbers; end++) sizes.push(1);
  };
  for (const member of composite.fields) {
    padTo(member.offset);
    for (let i = 0; i < (member.arrayLength || 1) && sizes.length <= maxNumbers; i++) {
      addSizes(member, sizes);
      end += member.size;
    }
  }
  padTo(composite.size);
}

function findNumbers(column: Field): ColumnNumber[] {
  if (column.storage !== "fixed") return [];
  const { quantiser } = column;
  const sizes = column.optional || quantiser?.quaternion ? [1] : [];
  if (!quantiser) addSizes(column, sizes);
  else
    for (let at = sizes.length; at < column.size; at += quantiser.size) sizes.push(quantiser.size);
  if (sizes.length > maxNumbers) return [];
  let end = column.offset;
  return sizes.map((size) => ({ offset: (end += size) - size, size }));
}

/** Empty if the column has none. */
export function numbersOf(column: Field): readonly ColumnNumber[] {
  let numbers = known.get(column);
  if (!numbers) known.set(column, (numbers = findNumbers(column)));
  return numbers;
}

export const isQuantised = (column: Field): boolean => column.quantiser !== null;
