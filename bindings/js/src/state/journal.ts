// What a table's entities were before the changes that listeners have yet to hear of.
import type { Departure, RemovalCause } from "./removal-cause.js";
import type { Row } from "./row.js";

/** One of the two rows is missing for an addition or a removal. */
export interface RowChange {
  before: Row | undefined;
  after: Row | undefined;
  /** Of a removal. With none, it was destroyed. */
  cause?: RemovalCause;
}

/** `after` is for the reader to fill in. */
export interface TouchedSlot extends RowChange {
  slot: number;
}

/** It has one entry for each slot. The table calls `update` once a round for each of its rows. */
export class Journal {
  /** Rises with each `clear`. */
  round = 1;
  entries: TouchedSlot[] = [];
  /** By slot, each entity that was removed in this round, with what the frame said of it. */
  readonly #removed = new Map<number, Departure | undefined>();

  update(slot: number, before: Row | undefined): void {
    this.entries.push({ slot, before, after: undefined });
  }

  insert(slot: number): void {
    if (!this.#removed.has(slot)) this.update(slot, undefined);
  }

  /** For a slot that has its entry. */
  remove(slot: number, departure: Departure | undefined): void {
    if (this.#removed.get(slot) !== "destroyed") this.#removed.set(slot, departure);
  }

  /** More is known of an entity that may have been removed in this round. */
  depart(slot: number, departure: Departure): void {
    if (this.#removed.has(slot)) this.remove(slot, departure);
  }

  departureOf(slot: number): Departure | undefined {
    return this.#removed.get(slot);
  }

  clear(): void {
    this.entries = [];
    this.#removed.clear();
    this.round++;
  }
}
