import { inView } from "./cells.js";

/** What a frame says of an entity that it removes. */
export type Departure = "destroyed" | "moved";

/**
 * "leftView": it moved to a cell outside the view, or its cell was unloaded. "unknown": a mirror with
 * a view found it missing, as after a reconnection, so it was destroyed or has moved.
 */
export type RemovalCause = "destroyed" | "leftView" | "unknown";

/** The cells that a mirror holds, unless it holds all that there are. */
export type View = ReadonlySet<bigint> | undefined;

/** For an entity that was last in this cell. */
export function causeOfRemoval(cell: bigint, view: View, departure?: Departure): RemovalCause {
  if (!view || departure === "destroyed") return "destroyed";
  return departure === "moved" || !inView(view, cell) ? "leftView" : "unknown";
}
