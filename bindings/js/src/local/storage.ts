// What the local store needs of a platform. A topic's storage is divided into slots, and a slot is
// used by one mirror at a time. Values are whatever the structured clone algorithm can copy.

/** A slot's log: one head, and entries by number. */
export interface SlotLog<Head, Entry> {
  head: Head | undefined;
  entries: Map<number, Entry>;
}

/** An undefined entry is removed. */
export function applyChanges<Entry>(
  entries: Map<number, Entry>,
  changes: ReadonlyMap<number, Entry | undefined>,
): void {
  for (const [number, entry] of changes) {
    if (entry) entries.set(number, entry);
    else entries.delete(number);
  }
}

/** The caller waits for each call to end before it makes another. */
export interface Slot<Head, Entry> {
  /** As it was when the slot was taken. */
  readonly log: SlotLog<Head, Entry>;
  /** All or nothing, and on disk when it resolves. An undefined entry is removed. */
  saveLog(head: Head, entries: ReadonlyMap<number, Entry | undefined>): Promise<void>;
  /** All or nothing, and on disk when it resolves. */
  saveState(state: unknown): Promise<void>;
  /** Frees the slot, as the end of its page or process also does. */
  release(): Promise<void>;
}

export interface Storage<Head, Entry> {
  /** By slot, whether it is in use or not. */
  heads(): Promise<Map<string, Head>>;
  /** Creates the slot if need be. Gives nothing if it is in use. */
  take(slot: string): Promise<Slot<Head, Entry> | undefined>;
  readState(slot: string): Promise<unknown>;
  close(): void;
}
