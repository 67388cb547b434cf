// A mirror's writing side. It ties the log to its sender, its predictions, its deadlines' timer and
// its journal, and gathers what the application is to be told.
import { Listeners } from "../base/listeners.js";
import { invalid, wrongState, type MirrorbusError } from "../base/errors.js";
import type { Link } from "../link/link.js";
import type { WriteJournal } from "../local/write-journal.js";
import type { ClientRecord } from "../schema/builtin_mirrorbus.js";
import { encodeTable } from "../schema/encode.js";
import type { EntityType } from "../schema/entity-type.js";
import type { MirrorState } from "../sync/status.js";
import { encodeArguments } from "../writes/arguments.js";
import { Authorship } from "../writes/authorship.js";
import { InputLog } from "../writes/input-log.js";
import type { Cancellation, LogObserver, LogPosition } from "../writes/input-log.js";
import type { Outcome } from "../writes/outcome.js";
import { PendingWrite } from "../writes/pending-write.js";
import type { Prediction } from "../writes/prediction.js";
import { entryNameOfCall, WaitingCalls } from "../writes/waiting-calls.js";
import type { CallOptions, CallOutcome } from "../writes/call.js";
import { WriteSender } from "../writes/write-sender.js";
import type { Mutator } from "../writes/transaction.js";
import { guardUnload } from "../writes/unload-guard.js";
import {
  isCall,
  type Instant,
  type LoggedWrite,
  type WriteOptions,
} from "../writes/logged-write.js";

export interface StatePosition {
  epoch: bigint;
  commit: bigint;
}

export interface AuthorityClientOwner {
  readonly channel: number;
  readonly clientId: bigint | undefined;
  readonly state: MirrorState;
  /** There is something to send, or to tell by a call of `notify`. */
  writesChanged(): void;
}

interface Settlement {
  write: LoggedWrite;
  outcome: Outcome;
  /** The write was pending when the mirror began to close, or failed. */
  atClose: boolean;
}

export const instant = (): Instant => ({ monotonic: performance.now(), wall: Date.now() });

export const whyHeld =
  "the authority lost its record of earlier writes: call resumeWrites or discardWrites";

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

export class AuthorityClient implements LogObserver {
  readonly log = new InputLog(this);
  readonly events = {
    settled: new Listeners<[PendingWrite, Outcome]>(),
    held: new Listeners<[]>(),
    pending: new Listeners<[]>(),
    inputsUnknown: new Listeners<[number, number]>(),
  };
  journal: WriteJournal | undefined;
  /** The newest verified state that the log has been settled with. */
  settledAt: StatePosition = { epoch: 0n, commit: 0n };
  lastNumber = 0;
  /** For the option `withMoment`. */
  shownMoment: bigint | undefined;
  /** Once closing, the client takes no more writes, and lists those that do not end confirmed. */
  closing = false;
  /** What has not ended confirmed or replaced since it began to close, or failed. */
  readonly unconfirmed: [LoggedWrite, Outcome][] = [];
  readonly authorship = new Authorship(this.log);

  readonly #sender: WriteSender;
  readonly #calls = new WaitingCalls(() => {
    this.owner.writesChanged();
  });
  readonly #promises = new WeakMap<LoggedWrite, (outcome: Outcome) => void>();
  /** Logs that other tabs or runs left. Their writes come before this one's. */
  readonly #adopted = new Set<AuthorityClient>();
  #adopter: AuthorityClient | undefined;
  /** Confirmed mutations that are predicted until the state shown is one that has them. */
  #ahead: { write: LoggedWrite; client: bigint; at?: StatePosition }[] = [];
  #untold: [LoggedWrite, Outcome][] = [];
  /** Rejections that are not true until the store has dropped their writes. */
  #unsaved: Settlement[] = [];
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
    private readonly owner: AuthorityClientOwner,
    readonly predictor: Prediction,
  ) {
    this.#sender = new WriteSender(this.log, owner.channel, {
      knowsSent: (write) => this.journal?.knowsSent(write) ?? true,
      taken: (log) => this.journal?.taken(log) ?? this.log.position.taken,
    });
  }

  get pending(): LoggedWrite[] {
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

  /** A number that changes whenever writes get nearer to their outcomes. */
  get progress(): number {
    return this.#all.reduce((sum, w) => sum + w.#settledCount + w.#sender.entriesDelivered, 0);
  }

  /** Whether some mutation has no outcome yet. */
  get unsettled(): boolean {
    return this.#all.some((w) => w.log.mutations > 0 || w.#unsaved.some((s) => s.write.mutation));
  }

  /** What the journal's head stores of the log. */
  get head(): StatePosition & {
    log: bigint | undefined;
    taken: bigint;
    held: boolean;
    pending: number;
    user: string | undefined;
  } {
    const { id, taken, held } = this.log.position;
    const { user } = this.authorship;
    return { ...this.settledAt, log: id, taken, held, pending: this.log.writes.length, user };
  }

  get #all(): AuthorityClient[] {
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
    const write = this.#append(
      mutator ?? entityType.type.name,
      mutator !== undefined,
      entityType,
      args,
      options,
    );
    const outcome = new Promise<Outcome>((resolve) => this.#promises.set(write, resolve));
    if (write.deadline) this.#expire();
    return outcome;
  }

  /** It throws if it cannot queue the call. */
  call(
    name: string,
    requestType: EntityType<unknown>,
    request: unknown,
    answerType: EntityType<unknown>,
    options: Partial<CallOptions> | undefined,
  ): Promise<CallOutcome<object>> {
    const timeout = options?.timeout;
    if (timeout === undefined) throw invalid("a call needs a timeout, in milliseconds");
    this.#calls.checkRoom();
    const { type } = answerType;
    const write = this.#append(entryNameOfCall(name), false, requestType, request, { timeout });
    const outcome = this.#calls.add(write, type);
    this.#expire();
    return outcome;
  }

  #append(
    name: string,
    mutation: boolean,
    entityType: EntityType<unknown>,
    args: unknown,
    options: WriteOptions,
  ): LoggedWrite {
    this.#checkOutsideMutator();
    // The write would be stored, and later sent, as the other user's.
    if (this.authorship.conflict) throw this.authorship.conflict;
    checkOptions(options);
    if (mutation) this.predictor.checkType(name, entityType);
    const { type } = entityType;
    const { timeout = Infinity, latest } = options;
    const write: LoggedWrite = {
      number: this.lastNumber + 1,
      name,
      mutation,
      fields: encodeArguments(
        type,
        encodeTable(type, args),
        options.withMoment ? this.shownMoment : undefined,
      ),
      latest,
      deadline: timeout <= longestTimeout ? { made: instant(), timeout } : undefined,
      sent: false,
      withdrawn: undefined,
    };
    this.log.add(write);
    this.lastNumber++;
    if (this.#predictionsStale) this.predictAll();
    else this.predictor.predict(write, this.owner.clientId ?? 0n);
    this.#stopGuard ??= guardUnload(() =>
      this.journal ? !this.checkpoint()() : this.mutations > 0,
    );
    return write;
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
    for (const { log, journal } of this.#all) {
      const write = log.writes.find((other) => other.number === number);
      if (!write || this.#ended) continue;
      const result = log.withdraw(write, "Cancelled");
      this.#refreshPredictions();
      return journal?.isRemoving(write) ? "requested" : result;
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

  /** Gives a test of whether the store has every write made or taken back until now. */
  checkpoint(): () => boolean {
    const tests = this.#all.map(({ journal }) => journal?.checkpoint());
    return () => tests.every((test) => test?.());
  }

  // ---- For the subscription.

  restore(journal: WriteJournal, position: LogPosition, settledAt: StatePosition): void {
    const client = this.owner.clientId ?? 0n;
    this.journal = journal;
    this.settledAt = settledAt;
    this.#ahead = journal.restored.confirmed.splice(0).map((write) => ({ write, client }));
    this.log.restore(position, journal.restored.pending.splice(0));
    this.#predictionsStale = true;
    this.#noteChange();
    this.#expire();
  }

  adopt(other: AuthorityClient): void {
    this.#adopted.add(other);
    other.#adopter = this;
    this.#noteChange();
    this.predictAll();
  }

  disown(other: AuthorityClient): void {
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
      this.#calls.onVerified(record?.calls);
      this.#sender.onRecord(record, at.epoch, performance.now());
      const newUser = this.authorship.onRecord(record);
      if (newUser || id !== this.log.position.id) this.journal?.headChanged();
    }
    this.predictAll();
    this.#refreshPredictions();
  }

  /** The owner has another client id, whose record has yet to come. */
  onNewClient(): void {
    this.log.settle(undefined);
    this.authorship.onRecord(undefined);
    this.journal?.headChanged();
    (this.#adopter ?? this).predictAll();
    this.#noteChange();
  }

  /** The journal has tried to save. */
  onSaved(): void {
    for (const settlement of this.#unsaved.splice(0)) this.#conclude(settlement);
  }

  onServing(): void {
    this.#sender.onServing();
    this.#calls.onServing();
  }

  /** Posts what is due, and returns when more may be. */
  work(link: Link): number {
    this.#expire();
    // What it shows of an adopted log may be what its own writes build on, so that log goes first.
    const waits = [...this.#adopted].some(({ owner }) => owner.state !== "paused");
    if (!this.#hasRecord || waits) return Infinity;
    const now = instant();
    // This goes first, since it makes room for the calls that follow.
    const heard = this.#calls.takeHeard(now.monotonic);
    if (heard) this.#sender.postHeard(link, heard);
    return Math.min(this.#sender.work(link, now), this.#calls.nextHeard);
  }

  /** Before the channel is closed. */
  leave(link: Link): void {
    // While a store keeps writes, the record also says whose they are.
    const returns = this.journal && (this.journal.needsRecord || this.log.writes.length > 0);
    if (this.owner.clientId !== undefined && !returns) this.#sender.postLast(link);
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
    this.closing = true;
    clearTimeout(this.#timer);
    this.predictAll();
    if (journal) await journal.close();
    this.#stopGuard?.();
    this.#calls.end(reason, (write) => write.sent || (journal?.has(write) ?? false));
    for (const { write, outcome } of this.#unsaved.splice(0))
      this.#queue({
        write,
        outcome: journal?.has(write) ? { fate: "stored" } : outcome,
        atClose: true,
      });
    this.log.end((write) => {
      if (journal?.has(write)) return { fate: "stored" };
      return write.sent && !journal ? { fate: "unknown" } : { fate: "rejected", reason };
    });
  }

  /** Tells the application, which has already heard of the changes to the collections. */
  notify(): void {
    const untold = this.#untold.splice(0);
    const unknown = untold.filter(
      ([write, { fate }]) => fate === "unknown" && write.number > 0 && !isCall(write),
    );
    if (unknown.some(([write]) => !write.mutation))
      this.events.inputsUnknown.notify(unknown[0][0].number, unknown[unknown.length - 1][0].number);
    for (const [write, outcome] of untold) {
      this.#promises.get(write)?.(outcome);
      if (this.events.settled.any) this.events.settled.notify(new PendingWrite(write), outcome);
    }
    this.#calls.notify();
    const wasHeld = this.#toldHeld;
    this.#toldHeld = this.held;
    if (this.#toldHeld && !wasHeld) {
      if (!this.events.held.any && !this.events.pending.any) console.warn(`mirrorbus: ${whyHeld}`);
      this.events.held.notify();
    }
    if (!this.#pendingChanged) return;
    this.#pendingChanged = false;
    this.events.pending.notify();
  }

  // ---- For the log.

  get handlesLostInputs(): boolean {
    return (this.#adopter ?? this).events.inputsUnknown.any;
  }

  changed(write: LoggedWrite): void {
    this.journal?.changed(write);
    if (write.withdrawn) {
      this.#sender.onWithdrawn(write);
      this.#retract(write);
    }
    this.#noteChange();
  }

  settled(write: LoggedWrite, outcome: Outcome): void {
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
    this.#conclude({ write, outcome, atClose: shown.closing });
    this.#noteChange();
  }

  #conclude(settlement: Settlement): void {
    if (this.journal?.isRemoving(settlement.write)) this.#unsaved.push(settlement);
    else this.#queue(settlement);
  }

  #queue({ write, outcome, atClose }: Settlement): void {
    const shown = this.#adopter ?? this;
    this.#calls.onSettled(write, outcome);
    const replaced = outcome.fate === "rejected" && outcome.replaced;
    if (atClose && outcome.fate !== "confirmed" && !replaced)
      shown.unconfirmed.push([write, outcome]);
    shown.#untold.push([write, outcome]);
    shown.owner.writesChanged();
  }

  #retract(write: LoggedWrite): void {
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
    const now = instant();
    const wait = Math.min(this.log.expire(now), this.#calls.expire(now));
    this.#refreshPredictions();
    clearTimeout(this.#timer);
    if (wait < Infinity)
      this.#timer = setTimeout(this.#expire.bind(this), Math.min(wait, longestTimer));
  }

  #checkOutsideMutator(): void {
    if (this.predictor.running) throw wrongState("a mutator writes only through its transaction");
  }
}
