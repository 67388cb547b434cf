// What the local store needs of a platform. A topic's storage is divided into slots, and a slot is
// used by one mirror at a time. Values are whatever the structured clone algorithm can copy.
import type { SlotHead, StoredWrite } from "./records.js";

/** A slot's log: one head, and entries by number. */
export interface SlotLog {
  head: SlotHead | undefined;
  entries: Map<number, StoredWrite>;
}

/** An undefined entry is removed. */
export type EntryChanges = ReadonlyMap<number, StoredWrite | undefined>;

export function applyChanges(entries: Map<number, StoredWrite>, changes: EntryChanges): void {
  for (const [number, entry] of changes) {
    if (entry) entries.set(number, entry);
    else entries.delete(number);
  }
}

/** The caller waits for each call to end before it makes another. */
export interface Slot {
  /** As it was when the slot was taken. */
  readonly log: SlotLog;
  /** All or nothing, and on disk when it resolves. */
  saveLog(head: SlotHead, entries: EntryChanges): Promise<void>;
  /** All or nothing, and on disk when it resolves. */
  saveState(state: unknown): Promise<void>;
  /** Frees the slot, as the end of its page or process also does. */
  release(): Promise<void>;
}

export interface Storage {
  /** By slot, whether it is in use or not. */
  heads(): Promise<Map<string, SlotHead>>;
  /** Creates the slot if need be. Gives nothing if it is in use. */
  take(slot: string): Promise<Slot | undefined>;
  readState(slot: string): Promise<unknown>;
  close(): void;
}
