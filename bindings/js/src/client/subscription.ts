// A mirror's channel: it ties a replica, a log and the collections to a session.
import { sha256 } from "@noble/hashes/sha2.js";
import { checkName, noBytes, random64, randomBytes, toUtf8, viewOf } from "../bytes.js";
import { invalid, MirrorbusError } from "../errors.js";
import type { BeatT } from "../generated/mirrorbus/fb/beat.js";
import { RecheckT } from "../generated/mirrorbus/fb/recheck.js";
import { RequestT } from "../generated/mirrorbus/fb/request.js";
import { ServingT } from "../generated/mirrorbus/fb/serving.js";
import { SlotRangeT } from "../generated/mirrorbus/fb/slot-range.js";
import { ViewT } from "../generated/mirrorbus/fb/view.js";
import type { Channel } from "../link/connection.js";
import type { Trouble } from "../link/dialer.js";
import { NoteBody } from "../link/link.js";
import type { Link, Note } from "../link/link.js";
import { SubscribeNote } from "../link/subscribe-note.js";
import { ClientRecord } from "../schema/builtin.js";
import { encodeTable } from "../schema/encode.js";
import type { EntityType } from "../schema/entity-type.js";
import type { Type } from "../schema/type.js";
import { allPublic, ascending, maxViewCells, toCell } from "../state/cells.js";
import { Row } from "../state/row.js";
import type { Piece } from "../sync/assembler.js";
import { maxRangesAsked } from "../sync/ranges.js";
import { Replica } from "../sync/replica.js";
import type { Position, ReplicaOwner } from "../sync/replica.js";
import type { CommitInfo, MirrorState, RepairMethod } from "../sync/status.js";
import { encodeArguments } from "../writes/arguments.js";
import { Log } from "../writes/log.js";
import type { Settled } from "../writes/log.js";
import type { Outcome } from "../writes/outcome.js";
import { Transaction } from "../writes/transaction.js";
import type { Mutator } from "../writes/transaction.js";
import { Contents } from "./contents.js";
import type { Changes } from "./contents.js";
import { Listeners } from "./listeners.js";
import type { SubscribeOptions } from "./options.js";

const bytesOf = (secret: string | Uint8Array) =>
  typeof secret === "string" ? toUtf8(secret) : secret;

export class Subscription implements Channel, ReplicaOwner {
  readonly replica: Replica;
  readonly contents: Contents;
  readonly log = new Log();
  readonly clientId: bigint | undefined;
  readonly events = {
    changes: new Listeners<[Changes]>(),
    commit: new Listeners<[CommitInfo, boolean]>(),
    repair: new Listeners<[RepairMethod]>(),
    state: new Listeners<[MirrorState]>(),
    inputsUnknown: new Listeners<[number, number]>(),
    /** Anything at all. */
    news: new Listeners<[]>(),
  };
  failure: MirrorbusError | undefined;
  trouble: Trouble | undefined;
  serving: ServingT | undefined;

  readonly #note: SubscribeNote;
  /** Once it has had a view it keeps one, since steps do not turn back into commits. */
  #cells: bigint[] | undefined;
  #lazyCells: () => Iterable<bigint> = () => [];
  #viewChanged = false;
  #told = "connecting false undefined";
  #predictionsUntold = false;
  #predicting = false;

  constructor(
    readonly channel: number,
    readonly topic: string,
    options: SubscribeOptions,
    readonly wake: () => void,
  ) {
    checkName("a topic's name", topic);
    const { maxRate = 0, maps = false } = options;
    const join = maps || (options.join ?? false);
    const token = join ? bytesOf(options.token ?? randomBytes(32)) : noBytes;
    const credential = bytesOf(options.credential ?? noBytes);
    if (!(maxRate >= 0)) throw invalid("maxRate must be zero or more");
    if (!join && options.token !== undefined) throw invalid("a token is for a mirror that joins");
    if (join && (token.length < 16 || token.length > 256))
      throw invalid("a token has 16 to 256 bytes");
    if (credential.length > 4096) throw invalid("a credential has at most 4,096 bytes");
    const interval = maxRate > 0 ? BigInt(Math.round(Math.min(1e6 / maxRate, 1e12))) : 0n;
    this.#note = Object.assign(new SubscribeNote(channel, topic, interval), {
      token: [...token],
      opener: join ? random64() : 0n,
      maps,
      // A mirror with types expects an application, whose place the broker must not take.
      claimed: maps && (options.types ?? []).length > 0,
      credential: [...credential],
    });
    this.clientId = join
      ? BigInt.asUintN(62, viewOf(sha256(token)).getBigUint64(0, true))
      : undefined;
    this.contents = new Contents(options.types ?? []);
    this.replica = new Replica(this, join || (options.holdOnGap ?? false));
    if (options.view) this.setView(options.view);
  }

  get state(): MirrorState {
    if (this.failure) return "failed";
    return this.trouble?.kind === "paused" ? "paused" : this.replica.state;
  }

  get error(): MirrorbusError | undefined {
    const trouble = this.trouble?.kind === "trying" ? undefined : this.trouble?.error;
    const { refusal } = this.replica;
    return this.failure ?? (this.state === "failed" ? refusal : (trouble ?? refusal));
  }

  get hasPublisher(): boolean {
    return this.serving?.hasPublisher ?? false;
  }

  // ---- For the application.

  setView(cells: Iterable<bigint | number>): void {
    const wanted = [...new Set(Array.from(cells, toCell))];
    if (wanted.length > maxViewCells)
      throw new MirrorbusError("OutOfRange", `a view has at most ${maxViewCells} cells`);
    this.#cells = wanted;
    this.#viewChanged = true;
    this.wake();
  }

  /** `cells` is asked when the view is next sent. It gives the most wanted last. */
  setLazyCells(cells: () => Iterable<bigint>): void {
    this.#lazyCells = cells;
    this.#cells ??= [allPublic];
    this.#viewChanged = true;
    this.wake();
  }

  send({ type }: EntityType<unknown>, input: unknown): number {
    this.#checkWritable();
    this.wake();
    return this.log.addInput(type.name, encodeArguments(type, encodeTable(type, input)));
  }

  mutate<T>(
    name: string,
    { type }: EntityType<T>,
    args: unknown,
    mutator: () => Mutator<T> | undefined,
  ): Promise<Outcome> {
    const client = this.#checkWritable();
    const stored = encodeTable(type, args);
    // The mutator sees what the authority will: rounded, and with defaults.
    const row = Row.predicted(type, stored, 0n, 0n);
    const ids: bigint[] = [];
    const predict = () => {
      this.#predicting = true;
      Transaction.run(this.contents, client, ids, (tx) => mutator()?.(tx, row.value(type) as T));
      this.#predicting = false;
    };
    let settle!: (outcome: Outcome) => void;
    const outcome = new Promise<Outcome>((resolve) => (settle = resolve));
    this.log.addMutation(name, encodeArguments(type, stored), { predict, settle });
    predict();
    if (!this.#predictionsUntold)
      queueMicrotask(() => {
        this.#tellPredictions();
      });
    this.#predictionsUntold = true;
    this.wake();
    return outcome;
  }

  // ---- For the connection.

  open(link: Link): void {
    const { store, newest } = this.replica;
    link.post(
      NoteBody.Subscribe,
      Object.assign(new SubscribeNote(), this.#note, {
        epoch: store?.epoch ?? 0n,
        commit: newest,
        view: this.#takeView(),
      }),
    );
  }

  lost(now: number): void {
    this.serving = undefined;
    this.replica.follow(undefined, 0n, now);
    this.tellState();
  }

  end(error: MirrorbusError): void {
    if (this.failure) return;
    this.failure = error;
    const settled = this.log.end(error);
    this.contents.dropPredictions();
    this.#predictionsUntold = true;
    this.lost(0);
    // This may be inside a listener, whose frame must be told first.
    queueMicrotask(() => {
      this.#tellPredictions();
      this.#tellSettled(settled);
    });
  }

  onTrouble(trouble: Trouble | undefined): void {
    this.trouble = trouble;
    this.tellState();
  }

  merge(deliver: () => void): void {
    this.replica.merge(deliver);
    this.tellState();
  }

  onNote(note: Note, now: number): void {
    if (note instanceof RecheckT) this.replica.recheck(now);
    if (note instanceof ServingT) {
      this.serving = note;
      this.#note.claimed = note.claimed;
      this.replica.follow(note.epoch, note.lastFrame, now);
      this.log.rewind();
    }
    this.tellState();
  }

  onPiece(piece: Piece, bytes: Uint8Array, size: number, now: number): void {
    this.replica.stats.bytes += size;
    this.replica.onPiece(piece, bytes, now);
    this.tellState();
  }

  onBeat(beat: BeatT, probe: boolean, now: number): void {
    this.replica.onBeat(beat, beat.lastFrame, now);
    this.replica.ackDue ||= probe;
    this.tellState();
  }

  takeAck(): Position | undefined {
    return this.replica.takeAck();
  }

  work(link: Link, requests: RequestT[], now: number): number {
    if (this.#viewChanged) link.post(NoteBody.View, this.#takeView() ?? new ViewT(this.channel));
    for (const { id, kind, base, ranges } of this.replica.requests.takeDue(now)) {
      const asked = ranges
        .slice(0, maxRangesAsked)
        .map((range) => new SlotRangeT(range.collection, range.first, range.end));
      requests.push(new RequestT(this.channel, id, kind, this.replica.epoch, base, asked));
    }
    const maySend = this.state === "verified" && this.hasPublisher && this.serving?.current;
    return Math.min(
      this.replica.requests.deadline,
      maySend ? this.log.work(link, this.channel, now) : Infinity,
    );
  }

  // ---- For the replica.

  checkTypes(types: readonly Type[]): void {
    this.contents.check(types);
  }

  applied(repair: RepairMethod | undefined): void {
    const { store, exact, commit } = this.replica;
    let settled: Settled = { outcomes: [] };
    this.contents.bind(store);
    if (exact && this.clientId !== undefined) {
      const records = this.contents.of(ClientRecord);
      const record = records.valueOf(records.confirmed(this.clientId)) as ClientRecord | undefined;
      settled = this.log.settle(record?.opener === this.#note.opener ? record : undefined);
      this.contents.dropPredictions();
      for (const mutation of this.log.mutations) mutation.predict();
    }
    this.#tellChanges();
    this.events.commit.tell(commit, exact);
    if (repair) this.events.repair.tell(repair);
    this.#tellSettled(settled);
  }

  tellState(): void {
    if (this.replica.merging) return;
    const trouble = this.trouble?.kind === "trying" ? undefined : this.trouble?.error.message;
    const told = `${this.state} ${this.hasPublisher} ${trouble}`;
    if (told !== this.#told) {
      this.#told = told;
      this.events.state.tell(this.state);
    }
    this.events.news.tell();
  }

  #checkWritable(): bigint {
    if (this.failure) throw this.failure;
    if (this.#predicting)
      throw new MirrorbusError(
        "FailedPrecondition",
        "a mutator writes only through its transaction",
      );
    if (this.clientId === undefined)
      throw new MirrorbusError("FailedPrecondition", "subscribe with `join` to write");
    return this.clientId;
  }

  #takeView(): ViewT | null {
    this.#viewChanged = false;
    if (!this.#cells) return null;
    const lazy = [...this.#lazyCells()].reverse().slice(0, maxViewCells - this.#cells.length);
    return new ViewT(this.channel, [...new Set([...this.#cells, ...lazy])].sort(ascending));
  }

  #tellPredictions(): void {
    if (this.#predictionsUntold) this.#tellChanges();
    this.events.news.tell();
  }

  #tellChanges(): void {
    this.#predictionsUntold = false;
    this.events.changes.tell(this.contents.announce());
  }

  #tellSettled({ outcomes, unknownInputs }: Settled): void {
    if (unknownInputs) this.events.inputsUnknown.tell(...unknownInputs);
    for (const [mutation, outcome] of outcomes) mutation.settle(outcome);
  }
}
