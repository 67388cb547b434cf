import { invalid } from "../base/errors.js";

/** In a set of cells, this stands for all the public ones. */
export const allPublic = 1n << 62n;
export const maxViewCells = 16384;

export const lazyCell = (hash: bigint) => allPublic | BigInt.asUintN(62, hash) | 1n;
export const inView = (view: ReadonlySet<bigint>, cell: bigint) =>
  view.has(cell) || (cell < allPublic && view.has(allPublic));
export const ascending = (a: bigint, b: bigint) => (a < b ? -1 : a > b ? 1 : 0);

export function toCell(cell: bigint | number): bigint {
  if ((typeof cell !== "bigint" && !Number.isSafeInteger(cell)) || cell < 0 || cell >= 1n << 64n) {
    throw invalid(`${cell} is not a cell`);
  }
  return BigInt(cell);
}
