// What the page predicts. The authority runs its own versions, which also turn guests away.
import type { Mirror } from "mirrorbus";
import { Erase, Move, Shape, Style } from "./whiteboard_mirrorbus.js";

export function addMutators(board: Mirror): void {
  board.addMutator("add", Shape, (tx, shape) => {
    const top = Math.max(0, ...tx.scan(Shape).map(({ layer }) => layer));
    tx.put(Shape, { ...shape, layer: top + 1 });
  });
  board.addMutator("move", Move, (tx, { id, x, y }) => tx.edit(Shape, id, { x, y }));
  board.addMutator("style", Style, (tx, { id, hue, text }) =>
    tx.edit(Shape, id, { hue: hue ?? undefined, text: text ?? undefined }),
  );
  board.addMutator("erase", Erase, (tx, { id }) => tx.remove(Shape, id));
}
