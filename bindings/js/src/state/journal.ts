// What a table's entities were before the changes that listeners have yet to hear of.
import type { Departure } from "./removal-cause.js";
import type { Row } from "./row.js";

export interface TouchedSlot {
  slot: number;
  before: Row | undefined;
  departure: Departure | undefined;
}

/** It has one entry for each slot. The table calls `update` once a round for each of its rows. */
export class Journal {
  /** Rises with each `take`. */
  round = 1;
  #entries: TouchedSlot[] = [];
  /** By slot, each entity that was removed in this round, with what the frame said of it. */
  readonly #removed = new Map<number, Departure | undefined>();

  update(slot: number, before: Row | undefined): void {
    this.#entries.push({ slot, before, departure: undefined });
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

  take(): TouchedSlot[] {
    const entries = this.#entries;
    if (this.#removed.size > 0) {
      for (const entry of entries) entry.departure = this.#removed.get(entry.slot);
      this.#removed.clear();
    }
    this.#entries = [];
    this.round++;
    return entries;
  }
}
