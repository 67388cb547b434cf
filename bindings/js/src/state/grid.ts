import { invalid, MirrorbusError } from "../base/errors.js";
import { maxViewCells } from "./cells.js";
import { checkTierCount } from "./tiers.js";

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

/** One tier of a `GridTiers`: the cells within `distance` that no earlier tier has. */
export interface GridRing {
  readonly distance: number;
  /** As in `Tier`. */
  readonly maxRate?: number;
}

/**
 * The tiers of something that moves. A cell within a ring's distance is in that tier or an earlier
 * one, and a cell beyond `distance + margin` is not. The tiers change only after a move of half the
 * margin, since each change costs a frame that brings them all.
 */
export class GridTiers {
  /** One for each ring. Empty before the first move. */
  tiers: readonly { readonly cells: readonly bigint[]; readonly maxRate: number }[] = [];
  private centre: readonly number[] = [];

  constructor(
    private readonly grid: Grid,
    private readonly rings: readonly GridRing[],
    private readonly margin: number,
  ) {
    if (!(margin >= 0)) throw invalid("a view's margin must be zero or more");
    checkTierCount(rings.length);
    if (!rings.every(({ distance }, i) => (i ? distance > rings[i - 1].distance : distance >= 0)))
      throw invalid("the distances of tiers must rise, from zero or more");
  }

  /** Returns whether `tiers` changed. */
  moveTo(position: readonly number[]): boolean {
    const slack = this.margin / 2;
    const moved = Math.hypot(...position.map((along, axis) => along - this.centre[axis]));
    if (position.length === this.centre.length && position.length > 0 && moved <= slack)
      return false;
    let nearer = new Set<bigint>();
    const tiers = this.rings.map(({ distance, maxRate = 0 }) => {
      const within = this.grid.within(position, distance + slack);
      const cells = within.filter((cell) => !nearer.has(cell));
      nearer = new Set(within);
      return { cells, maxRate };
    });
    this.centre = [...position];
    if (tiers.every(({ cells }, i) => cells.join() === this.tiers.at(i)?.cells.join()))
      return false;
    this.tiers = tiers;
    return true;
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
