// The parts of a view that update at different rates, and the list of cells that stands for them.
import { invalid, MirrorbusError } from "../base/errors.js";
import { allPublic, ascending, maxViewCells, toCell } from "./cells.js";

export const maxTiers = 8;

/**
 * A view's tiers are listed from the nearest, and none has a higher rate than the one before it.
 * When the link cannot carry them all, later tiers yield to earlier ones. A cell that is listed
 * twice is in the earlier tier. Cell 0 and clients' own cells are always in the first.
 */
export interface Tier {
  readonly cells: Iterable<bigint | number>;
  /** The most updates a second; by default, or with 0, there is no limit. */
  readonly maxRate?: number;
}

export const isTierMark = (cell: bigint) =>
  cell > allPublic && cell < 1n << 63n && cell % 2n === 0n;

export function checkTierCount(count: number): void {
  if (count < 1 || count > maxTiers)
    throw invalid(`a view has 1 to ${maxTiers} tiers, not ${count}`);
}

/** Each tier's mark, and then those of its cells that no earlier tier has, ascending. */
export function listTiers(tiers: Iterable<Tier>): bigint[] {
  const given = [...tiers];
  checkTierCount(given.length);
  const list: bigint[] = [];
  const nearer = new Set<bigint>();
  let nearerInterval = 0;
  given.forEach(({ cells, maxRate = 0 }, number) => {
    if (maxRate !== 0 && !(maxRate >= 0.001))
      throw invalid("a maximum rate is 0, for none, or at least 0.001");
    const interval = maxRate === 0 ? 0 : Math.ceil(1e6 / maxRate);
    if (interval < nearerInterval) {
      throw invalid(
        `tier ${number} has a higher rate than tier ${number - 1}: list tiers from the nearest, and note that a rate of 0 is no limit`,
      );
    }
    nearerInterval = interval;
    list.push(allPublic + 2n * BigInt(interval + 1));
    for (const cell of Array.from(cells, toCell).sort(ascending)) {
      if (cell >= allPublic) throw invalid(`cell ${cell} is private or reserved`);
      if (!nearer.has(cell)) list.push(cell);
      nearer.add(cell);
    }
  });
  if (nearer.size > maxViewCells)
    throw new MirrorbusError("OutOfRange", `a view has at most ${maxViewCells} cells`);
  return list;
}
