// Keeps one slot in step with a log and a verified state. Saves run one at a time, and each takes
// all that has changed since the last.
import { unavailable, type MirrorbusError } from "../base/errors.js";
import type { Outcome } from "../writes/outcome.js";
import type { Durability } from "../writes/write-sender.js";
import type { Instant, LoggedWrite } from "../writes/logged-write.js";
import type { SlotHead, StoredWrite } from "./records.js";
import { sizeOf, type Snapshot } from "./snapshot.js";
import type { Slot } from "./storage.js";

export interface JournalSource {
  head(): Omit<SlotHead, "sentThrough" | "confirmedThrough">;
  /** Nothing unless the state is verified. */
  snapshot(): Snapshot | undefined;
  /** A save has ended, well or not. */
  saved(): void;
}

// In milliseconds.
const retryDelay = 1000;
const minStateInterval = 1000;
const maxStateInterval = 60_000;
/** A state that keeps changing is written at about 100 KB a second. */
const stateBytesPerMillisecond = 100;
/** Beyond this, the oldest confirmed writes are missing from the stale state after a restart. */
const maxConfirmedKept = 4096;

let restoredWrites = 0;

function toStored(write: LoggedWrite): StoredWrite {
  const { name, mutation, fields, latest, deadline, withdrawn } = write;
  const wallDeadline = deadline && { made: deadline.made.wall, timeout: deadline.timeout };
  return { name, mutation, fields, latest, deadline: wallDeadline, withdrawn };
}

function fromStored(stored: StoredWrite, sent: boolean, now: Instant): LoggedWrite {
  const { deadline } = stored;
  return {
    ...stored,
    number: --restoredWrites,
    sent,
    deadline: deadline && {
      made: { monotonic: now.monotonic, wall: deadline.made },
      // A clock that was set back cannot say how long the write has waited.
      timeout: now.wall < deadline.made ? 0 : deadline.timeout,
    },
  };
}

export class WriteJournal implements Durability {
  /** What the slot held: its pending writes, and the confirmed ones that its state lacks. */
  readonly restored = { pending: [] as LoggedWrite[], confirmed: [] as LoggedWrite[] };
  /** Why the last save failed, until one succeeds. */
  error: MirrorbusError | undefined;

  readonly #keys = new WeakMap<LoggedWrite, number>();
  #lastKey: number;
  #sentThrough: number;
  #confirmedThrough: number;
  /** The keys of the confirmed writes that are stored. */
  #confirmed: number[] = [];
  #changes = new Map<number, StoredWrite | undefined>();
  /** The keys of unsent writes that have left the log, but that a restart might still find. */
  readonly #removing = new Set<number>();
  #headDue = true;
  #savedHead: SlotHead | undefined;
  /** The last key of the last save that was begun, and of the last that succeeded. */
  #offeredThrough: number;
  #savedThrough: number;
  /** They count the application's changes: writes that it made or took back. */
  #edits = 0;
  #editsSaved = 0;
  #stateChanged = false;
  #stateAt = 0;
  #saving: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #closed = false;

  /** `stateThrough` is the `through` of the slot's stored state. */
  constructor(
    private readonly slot: Slot,
    stateThrough: number,
    private readonly source: JournalSource,
    now: Instant,
  ) {
    const { head, entries } = slot.log;
    this.#savedHead = head;
    this.#sentThrough = head?.sentThrough ?? 0;
    this.#confirmedThrough = head?.confirmedThrough ?? 0;
    this.#lastKey = Math.max(this.#sentThrough, stateThrough);
    for (const [key, stored] of [...entries].sort(([a], [b]) => a - b)) {
      const write = fromStored(stored, key <= this.#sentThrough, now);
      this.#keys.set(write, key);
      this.#lastKey = Math.max(this.#lastKey, key);
      if (key > this.#confirmedThrough) {
        this.restored.pending.push(write);
      } else {
        this.#confirmed.push(key);
        if (key > stateThrough) this.restored.confirmed.push(write);
      }
    }
    this.#offeredThrough = this.#savedThrough = this.#lastKey;
    this.#saveSoon();
  }

  /** Gives a test of whether a restart would know of every write made or taken back until now. */
  checkpoint(): () => boolean {
    const edits = this.#edits;
    return () => this.#editsSaved >= edits;
  }

  /** Whether a restart would have to ask the authority about some write. */
  get needsRecord(): boolean {
    const head = this.#savedHead;
    const sent = head !== undefined && head.sentThrough > head.confirmedThrough;
    return sent || this.#sentThrough > this.#confirmedThrough;
  }

  has(write: LoggedWrite): boolean {
    return (this.#keys.get(write) ?? Infinity) <= this.#savedThrough;
  }

  /** Whether a restart might still send a write that left the log unsent. */
  isRemoving(write: LoggedWrite): boolean {
    return this.#removing.has(this.#keys.get(write) ?? Infinity);
  }

  knowsSent(write: LoggedWrite): boolean {
    return (this.#keys.get(write) ?? Infinity) <= (this.#savedHead?.sentThrough ?? 0);
  }

  taken(log: bigint): bigint {
    return this.#savedHead?.log === log ? this.#savedHead.taken : 0n;
  }

  changed(write: LoggedWrite): void {
    const known = this.#keys.get(write);
    const key = known ?? ++this.#lastKey;
    this.#keys.set(write, key);
    if (write.sent) this.#sentThrough = Math.max(this.#sentThrough, key);
    if (known === undefined || write.withdrawn) {
      this.#changes.set(key, toStored(write));
      this.#edits++;
    }
    this.headChanged();
  }

  settled(write: LoggedWrite, { fate }: Outcome): void {
    const key = this.#keys.get(write);
    if (key === undefined) return;
    if (write.sent) this.#confirmedThrough = key;
    else this.#edits++;
    if (!write.sent && key <= this.#offeredThrough) this.#removing.add(key);
    if (fate === "confirmed" && write.mutation) this.#confirmed.push(key);
    else if (key > this.#offeredThrough) this.#changes.delete(key);
    else this.#changes.set(key, undefined);
    if (this.#confirmed.length > maxConfirmedKept) this.#dropConfirmed(this.#confirmed[0]);
    this.headChanged();
  }

  headChanged(): void {
    this.#headDue = true;
    this.#saveSoon();
  }

  stateChanged(): void {
    if (this.#stateChanged) return;
    this.#stateChanged = true;
    this.#saveSoon();
  }

  /** Saves a state that has changed without waiting for its turn. */
  hurry(): void {
    this.#stateAt = 0;
    this.#saveSoon();
  }

  /** Saves what it can, and frees the slot. */
  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    await this.#saving;
    this.#stateAt = 0;
    await this.#save();
    await this.slot.release();
  }

  #saveSoon(): void {
    if (this.#closed) return;
    // The wait for a microtask lets the changes of one turn share a save.
    this.#saving ??= Promise.resolve().then(async () => {
      clearTimeout(this.#timer);
      await this.#save();
      this.#saving = undefined;
      if (this.#closed) return;
      const stateDelay = this.#stateChanged ? this.#stateAt - performance.now() : Infinity;
      const delay = this.#headDue ? (this.error ? retryDelay : 0) : stateDelay;
      if (delay <= 0) this.#saveSoon();
      else if (delay < Infinity) this.#timer = setTimeout(this.#saveSoon.bind(this), delay);
    });
  }

  async #save(): Promise<void> {
    // The state is read at the same moment as the log, and is saved after it. So a stored state
    // never includes a write that the stored log takes to be pending.
    const through = this.#confirmedThrough;
    const snapshot = this.#takeSnapshot();
    if (!this.#headDue && !snapshot) return;
    try {
      await this.#saveLog();
      this.error = undefined;
      this.source.saved();
      if (snapshot) await this.slot.saveState({ snapshot, through });
      if (snapshot) this.#dropConfirmed(through);
    } catch (error) {
      const cause = error instanceof Error ? error.message : String(error);
      this.error = unavailable(`cannot write to the local store: ${cause}`);
      this.#stateChanged ||= snapshot !== undefined;
    }
    this.source.saved();
  }

  #takeSnapshot(): Snapshot | undefined {
    if (!this.#stateChanged || performance.now() < this.#stateAt) return undefined;
    this.#stateChanged = false;
    const snapshot = this.source.snapshot();
    const interval =
      minStateInterval + (snapshot ? sizeOf(snapshot) : 0) / stateBytesPerMillisecond;
    this.#stateAt = performance.now() + Math.min(maxStateInterval, interval);
    return snapshot;
  }

  async #saveLog(): Promise<void> {
    const [changes, edits, lastKey] = [this.#changes, this.#edits, this.#lastKey];
    const head = {
      ...this.source.head(),
      sentThrough: this.#sentThrough,
      confirmedThrough: this.#confirmedThrough,
    };
    this.#changes = new Map();
    this.#headDue = false;
    this.#offeredThrough = lastKey;
    try {
      await this.slot.saveLog(head, changes);
    } catch (error) {
      this.#changes = new Map([...changes, ...this.#changes]);
      this.#headDue = true;
      throw error;
    }
    [this.#savedHead, this.#editsSaved, this.#savedThrough] = [head, edits, lastKey];
    for (const [key, stored] of changes) if (!stored) this.#removing.delete(key);
  }

  /** They go with the next save of the log. */
  #dropConfirmed(through: number): void {
    while ((this.#confirmed.at(0) ?? Infinity) <= through)
      this.#changes.set(this.#confirmed.shift() ?? 0, undefined);
  }
}
