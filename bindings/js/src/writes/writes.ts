// A mirror's writing side. It ties the log to its sender, its predictions, its deadlines' timer and
// its journal, and gathers what the application is to be told.
import { Listeners } from "../client/listeners.js";
import { invalid, MirrorbusError } from "../errors.js";
import type { Link } from "../link/link.js";
import type { Journal } from "../local/journal.js";
import type { ClientRecord } from "../schema/builtin.js";
import { encodeTable } from "../schema/encode.js";
import type { EntityType } from "../schema/entity-type.js";
import type { MirrorState } from "../sync/status.js";
import { encodeArguments } from "./arguments.js";
import { Log } from "./log.js";
import type { Cancellation, LogObserver, LogPosition } from "./log.js";
import type { Outcome } from "./outcome.js";
import { PendingWrite } from "./pending-write.js";
import type { Predictor } from "./predictor.js";
import { Sender } from "./sender.js";
import type { Mutator } from "./transaction.js";
import { guardUnload } from "./unload-guard.js";
import type { Instant, Write, WriteOptions } from "./write.js";

export interface StatePosition {
  epoch: bigint;
  commit: bigint;
}

export interface WritesOwner {
  readonly channel: number;
  readonly clientId: bigint | undefined;
  readonly state: MirrorState;
  /** There is something to send, or to tell by a call of `tell`. */
  writesChanged(): void;
}

export const instant = (): Instant => ({ monotonic: performance.now(), wall: Date.now() });

/** Deadlines are checked at least this often, since a timer does not count a device's sleep. */
const longestTimer = 1000;
/** A later deadline, some 30 years away, is none. */
const longestTimeout = 1e12;

function checkOptions({ timeout, latest }: WriteOptions): void {
  if (timeout !== undefined && !(typeof timeout === "number" && timeout > 0))
    throw invalid("a write's timeout is a number of milliseconds above zero");
  if (latest !== undefined && (typeof latest !== "string" || latest === ""))
    throw invalid("`latest` is a string that names what the write sets, and is not empty");
}

export class Writes implements LogObserver {
  readonly log = new Log(this);
  readonly events = {
    settled: new Listeners<[PendingWrite, Outcome]>(),
    held: new Listeners<[]>(),
    pending: new Listeners<[]>(),
    inputsUnknown: new Listeners<[number, number]>(),
  };
  journal: Journal | undefined;
  /** The newest verified state that the log has been settled with. */
  settledAt: StatePosition = { epoch: 0n, commit: 0n };
  lastNumber = 0;
  /** What was pending when it ended. */
  unconfirmed: readonly Write[] = [];

  readonly #sender: Sender;
  readonly #promises = new WeakMap<Write, (outcome: Outcome) => void>();
  /** Logs that other tabs or runs left. Their writes come before this one's. */
  readonly #adopted = new Set<Writes>();
  #adopter: Writes | undefined;
  /** Confirmed mutations that are predicted until the state shown is one that has them. */
  #ahead: { write: Write; client: bigint; at?: StatePosition }[] = [];
  #untold: [Write, Outcome][] = [];
  #toldHeld = false;
  #pendingChanged = false;
  #settledCount = 0;
  #predictionsStale = false;
  /** A record has been seen since the log was restored. */
  #hasRecord = false;
  #ended = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #stopGuard: (() => void) | undefined;

  constructor(
    private readonly owner: WritesOwner,
    readonly predictor: Predictor,
  ) {
    this.#sender = new Sender(this.log, owner.channel, {
      knowsSent: (write) => this.journal?.knowsSent(write) ?? true,
      taken: (log) => this.journal?.taken(log) ?? this.log.position.taken,
    });
  }

  get pending(): Write[] {
    return this.#all.flatMap(({ log }) => log.writes);
  }

  get mutations(): number {
    return this.#all.reduce((sum, { log }) => sum + log.mutations, 0);
  }

  get held(): boolean {
    return this.#all.some(({ log }) => log.position.held);
  }

  /** This run's writes up to this number are settled. */
  get included(): number {
    return (this.log.writes.find(({ number }) => number > 0)?.number ?? this.lastNumber + 1) - 1;
  }

  /** It changes whenever writes get nearer to their outcomes. */
  get progress(): number {
    return this.#all.reduce((sum, w) => sum + w.#settledCount + w.#sender.entriesDelivered, 0);
  }

  get allStored(): boolean {
    return this.#all.every(({ journal }) => journal?.hasAllEdits);
  }

  /** Its part of the journal's head. */
  get head(): StatePosition & {
    log: bigint | undefined;
    taken: bigint;
    held: boolean;
    pending: number;
  } {
    const { id, taken, held } = this.log.position;
    return { ...this.settledAt, log: id, taken, held, pending: this.log.writes.length };
  }

  get #all(): Writes[] {
    return [...this.#adopted, this];
  }

  // ---- For the application.

  /** With no mutator's name, an input. It throws if it cannot queue the write. */
  add(
    mutator: string | undefined,
    entityType: EntityType<unknown>,
    args: unknown,
    options: WriteOptions,
  ): Promise<Outcome> {
    this.#checkOutsideMutator();
    checkOptions(options);
    if (mutator !== undefined) this.predictor.checkType(mutator, entityType);
    const { type } = entityType;
    const { timeout = Infinity, latest } = options;
    const write: Write = {
      number: this.lastNumber + 1,
      name: mutator ?? type.name,
      mutation: mutator !== undefined,
      fields: encodeArguments(type, encodeTable(type, args)),
      latest,
      deadline: timeout <= longestTimeout ? { made: instant(), timeout } : undefined,
      sent: false,
      withdrawn: undefined,
    };
    this.log.add(write);
    this.lastNumber++;
    if (this.#predictionsStale) this.predictAll();
    else this.predictor.predict(write, this.owner.clientId ?? 0n);
    const outcome = new Promise<Outcome>((resolve) => this.#promises.set(write, resolve));
    if (write.deadline) this.#expire();
    this.#stopGuard ??= guardUnload(() => (this.journal ? !this.allStored : this.mutations > 0));
    return outcome;
  }

  addMutator<T>(name: string, type: EntityType<T>, mutator: Mutator<T>): void {
    this.#checkOutsideMutator();
    this.predictor.add(name, type, mutator);
    if (this.mutations + this.#ahead.length === 0) return;
    this.predictAll();
    this.owner.writesChanged();
  }

  cancel(number: number): Cancellation {
    this.#checkOutsideMutator();
    for (const { log } of this.#all) {
      const write = log.writes.find((other) => other.number === number);
      if (!write || this.#ended) continue;
      const result = log.withdraw(write, "Cancelled");
      this.#refreshPredictions();
      return result;
    }
    return "too late";
  }

  release(how: "resume" | "discard"): void {
    this.#checkOutsideMutator();
    for (const writes of this.#ended ? [] : this.#all) {
      if (how === "resume") writes.log.resume();
      else writes.log.discardHeld();
      writes.journal?.headChanged();
      writes.#noteChange();
    }
    this.#refreshPredictions();
  }

  // ---- For the subscription.

  restore(journal: Journal, position: LogPosition, settledAt: StatePosition): void {
    const client = this.owner.clientId ?? 0n;
    this.journal = journal;
    this.settledAt = settledAt;
    this.#ahead = journal.restored.confirmed.splice(0).map((write) => ({ write, client }));
    this.log.restore(position, journal.restored.pending.splice(0));
    this.#predictionsStale = true;
    this.#noteChange();
    this.#expire();
  }

  adopt(other: Writes): void {
    this.#adopted.add(other);
    other.#adopter = this;
    this.#noteChange();
    this.predictAll();
  }

  disown(other: Writes): void {
    this.#adopted.delete(other);
    this.#noteChange();
    this.predictAll();
  }

  /** Takes this client's record in a verified state, if that has one with its opener. */
  onVerified(record: ClientRecord | undefined, at: StatePosition): void {
    const isLater = (other?: StatePosition) =>
      other?.epoch === at.epoch && other.commit > at.commit;
    this.#ahead = this.#ahead.filter((ahead) => isLater(ahead.at));
    // After a restart, a relay may first serve a state older than the one that the log has seen.
    if (this.#hasRecord || !isLater(this.settledAt)) {
      const { id } = this.log.position;
      this.#hasRecord = true;
      this.settledAt = at;
      this.log.settle(record);
      this.#sender.onRecord(record, at.epoch, performance.now());
      if (id !== this.log.position.id) this.journal?.headChanged();
    }
    this.predictAll();
    this.#refreshPredictions();
  }

  onServing(): void {
    this.#sender.onServing();
  }

  /** Posts what is due, and returns when more may be. */
  work(link: Link): number {
    this.#expire();
    // What it shows of an adopted log may be what its own writes build on, so that log goes first.
    const waits = [...this.#adopted].some(({ owner }) => owner.state !== "paused");
    return this.#hasRecord && !waits ? this.#sender.work(link, instant()) : Infinity;
  }

  /** Before the channel is closed. */
  leave(link: Link): void {
    if (this.owner.clientId !== undefined && !this.journal?.needsRecord)
      this.#sender.postLast(link);
  }

  predictAll(): void {
    this.#predictionsStale = false;
    this.predictor.clear();
    if (this.#ended) return;
    for (const { write, client } of this.#ahead) this.predictor.predict(write, client);
    for (const { log, owner } of this.#all)
      for (const write of log.writes) this.predictor.predict(write, owner.clientId ?? 0n);
  }

  /** Nothing more will be sent. Resolves once every write has its outcome. */
  async end(reason: MirrorbusError): Promise<void> {
    const { journal } = this;
    this.#ended = true;
    this.unconfirmed = this.pending;
    clearTimeout(this.#timer);
    this.predictAll();
    if (journal) await journal.close();
    this.#stopGuard?.();
    this.log.end((write) => {
      if (journal?.has(write)) return { fate: "stored" };
      return write.sent && !journal ? { fate: "unknown" } : { fate: "rejected", reason };
    });
  }

  /** Tells the application, which has already heard of the changes to the collections. */
  tell(): void {
    const untold = this.#untold.splice(0);
    const unknown = untold.filter(([write, { fate }]) => fate === "unknown" && write.number > 0);
    if (unknown.some(([write]) => !write.mutation))
      this.events.inputsUnknown.tell(unknown[0][0].number, unknown[unknown.length - 1][0].number);
    for (const [write, outcome] of untold) {
      this.#promises.get(write)?.(outcome);
      if (this.events.settled.any) this.events.settled.tell(new PendingWrite(write), outcome);
    }
    const wasHeld = this.#toldHeld;
    this.#toldHeld = this.held;
    if (this.#toldHeld && !wasHeld) this.events.held.tell();
    if (!this.#pendingChanged) return;
    this.#pendingChanged = false;
    this.events.pending.tell();
  }

  // ---- For the log.

  get handlesLostInputs(): boolean {
    return (this.#adopter ?? this).events.inputsUnknown.any;
  }

  changed(write: Write): void {
    this.journal?.changed(write);
    if (write.withdrawn) {
      this.#sender.onWithdrawn(write);
      this.#retract(write);
    }
    this.#noteChange();
  }

  settled(write: Write, outcome: Outcome): void {
    const shown = this.#adopter ?? this;
    if (!this.#ended) this.journal?.settled(write, outcome);
    this.#sender.onSettled(write);
    this.#settledCount++;
    // An adopted log is settled by a channel of its own, which may be ahead of the adopter's.
    const { epoch, commit } = shown.settledAt;
    const ahead = epoch !== this.settledAt.epoch || commit < this.settledAt.commit;
    if (ahead && outcome.fate === "confirmed")
      shown.#ahead.push({ write, client: this.owner.clientId ?? 0n, at: this.settledAt });
    else this.#retract(write);
    shown.#untold.push([write, outcome]);
    this.#noteChange();
  }

  #retract(write: Write): void {
    const shown = this.#adopter ?? this;
    shown.#predictionsStale ||= !shown.predictor.retract(write);
  }

  #refreshPredictions(): void {
    const shown = this.#adopter ?? this;
    if (shown.#predictionsStale) shown.predictAll();
  }

  #noteChange(): void {
    this.#pendingChanged = true;
    this.owner.writesChanged();
    if (this.#adopter) this.#adopter.#noteChange();
  }

  #expire(): void {
    const wait = this.log.expire(instant());
    this.#refreshPredictions();
    clearTimeout(this.#timer);
    if (wait < Infinity)
      this.#timer = setTimeout(this.#expire.bind(this), Math.min(wait, longestTimer));
  }

  #checkOutsideMutator(): void {
    if (this.predictor.running)
      throw new MirrorbusError(
        "FailedPrecondition",
        "a mutator writes only through its transaction",
      );
  }
}
