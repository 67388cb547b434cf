// The slots of a table by cell, so that a change of view visits only the entities that leave.
import { allPublic, inView } from "./cells.js";

export class CellIndex {
  // Neither holds an empty cell.
  readonly #public = new Map<bigint, Set<number>>();
  readonly #private = new Map<bigint, Set<number>>();

  add(cell: bigint, slot: number): void {
    const cells = this.#cellsLike(cell);
    const slots = cells.get(cell);
    if (slots) slots.add(slot);
    else cells.set(cell, new Set([slot]));
  }

  delete(cell: bigint, slot: number): void {
    const cells = this.#cellsLike(cell);
    const slots = cells.get(cell);
    if (slots?.delete(slot) && slots.size === 0) cells.delete(cell);
  }

  slotsIn(cell: bigint): Iterable<number> {
    return this.#cellsLike(cell).get(cell) ?? [];
  }

  /** The slots in cells that are outside the view, or among those entered. */
  unloaded(view: ReadonlySet<bigint>, entered: ReadonlySet<bigint>): number[] {
    // A view of all public cells may hold far more of them than it lists.
    const keepsPublic = view.has(allPublic) && !entered.has(allPublic);
    const publicCells = keepsPublic
      ? [...entered].filter((cell) => cell < allPublic)
      : this.#public.keys();
    const slots: number[] = [];
    for (const cell of [...publicCells, ...this.#private.keys()]) {
      if (inView(view, cell) && !inView(entered, cell)) continue;
      for (const slot of this.#cellsLike(cell).get(cell) ?? []) slots.push(slot);
    }
    return slots;
  }

  #cellsLike(cell: bigint): Map<bigint, Set<number>> {
    return cell < allPublic ? this.#public : this.#private;
  }
}
