import { invalid, MirrorbusError } from "../base/errors.js";
import { maxViewCells } from "./cells.js";

/** The cells of `Grid2` and `Grid3` in C++. A position has two numbers for squares, and three for cubes. */
export class Grid {
  constructor(readonly side: number) {
    if (!(side > 0 && Number.isFinite(side))) throw invalid("a side must be positive and finite");
  }

  /** A position beyond the grid counts as on its edge. A NaN is an error. */
  cellAt(position: readonly number[]): bigint {
    return cellOf(inSides(position, this.side).map((along) => square(along, position.length)));
  }

  /** The cells that come within `distance` of a position, in ascending order. */
  within(position: readonly number[], distance: number): bigint[] {
    if (!(distance >= 0)) throw invalid("a distance must be zero or more");
    const centre = inSides(position, this.side);
    const cells: bigint[] = [];
    const visit = (coordinates: number[], reachSquared: number) => {
      if (coordinates.length === centre.length) {
        if (cells.push(cellOf(coordinates)) > maxViewCells)
          throw new MirrorbusError("OutOfRange", `a view has at most ${maxViewCells} cells`);
        return;
      }
      const along = centre[coordinates.length];
      const reach = Math.sqrt(reachSquared);
      const last = square(along + reach, centre.length);
      for (let k = square(along - reach, centre.length); k <= last; k++) {
        const gap = Math.max(0, k - along, along - k - 1);
        visit([...coordinates, k], Math.max(0, reachSquared - gap ** 2));
      }
    };
    visit([], (distance / this.side) ** 2);
    return cells;
  }
}

function inSides(position: readonly number[], side: number): number[] {
  if (position.length !== 2 && position.length !== 3)
    throw invalid("a position has two or three numbers");
  if (position.some((value) => Number.isNaN(value / side)))
    throw invalid("a position cannot have a NaN");
  const edge = half(position.length);
  return position.map((value) => Math.min(Math.max(value / side, -edge), edge));
}

const half = (axes: number) => 2 ** (60 / axes - 1);
const square = (along: number, axes: number) =>
  Math.min(Math.max(Math.floor(along), -half(axes)), half(axes) - 1);

function cellOf(coordinates: number[]): bigint {
  const axes = coordinates.length;
  return coordinates.reduce(
    (cell, k) => (cell << BigInt(60 / axes)) | BigInt(k + half(axes)),
    BigInt(axes - 1),
  );
}
