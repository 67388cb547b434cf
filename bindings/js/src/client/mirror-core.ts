// A mirror's channel: it ties a replica, the writes and the collections to a session.
import { checkName } from "../base/bytes.js";
import { invalid, MirrorbusError, wrongState } from "../base/errors.js";
import { PaceT, RecheckT, RenewT, ServingT, SubscribeT, ViewT } from "../generated/wire.js";
import type { RequestT } from "../generated/wire.js";
import type { Channel } from "../session/broker-session.js";
import type { DialProblem } from "../session/dialer.js";
import { NoteBody, type Link, type Note } from "../link/link.js";
import { WriteJournal } from "../local/write-journal.js";
import { restoreLog, restoreState, type RestoredState } from "../local/restore.js";
import type { OwnSlot } from "../local/slot-choice.js";
import { snapshotOf } from "../local/snapshot.js";
import type { MirrorMotion, WholeState } from "../motion/mirror-motion.js";
import { ClientRecord } from "../schema/builtin_mirrorbus.js";
import type { EntityType } from "../schema/entity-type.js";
import type { Type } from "../schema/type.js";
import { allPublic, ascending, maxViewCells, toCell } from "../state/cells.js";
import type { Store } from "../state/store.js";
import { isTierMark, listTiers, type Tier } from "../state/tiers.js";
import type { Piece } from "../sync/frame-assembler.js";
import { Replica, type Beat, type ReplicaOwner } from "../sync/replica.js";
import type { CommitInfo, MirrorState, RepairMethod } from "../sync/status.js";
import type { Outcome } from "../writes/outcome.js";
import { Prediction } from "../writes/prediction.js";
import type { WriteOptions } from "../writes/logged-write.js";
import { AuthorityClient, instant, type AuthorityClientOwner } from "./authority-client.js";
import { SubscriptionCredential } from "../session/subscription-credential.js";
import { CollectionSet, type Changes } from "../rows/collection-set.js";
import { EventReader } from "../rows/event-reader.js";
import { timeAsleep } from "../session/sleep.js";
import { clientIdOf, newIdentity, renewIdentity, type Identity } from "../session/identity.js";
import { Listeners } from "../base/listeners.js";
import type { SubscribeOptions } from "./options.js";

export interface MirrorCoreHost {
  wake(): void;
  /** Closes a channel at the broker. */
  remove(channel: number): void;
}

function intervalOf(maxRate: number): bigint {
  if (!(maxRate >= 0)) throw invalid("maxRate must be zero or more");
  return maxRate > 0 ? BigInt(Math.round(Math.min(1e6 / maxRate, 1e12))) : 0n;
}

export class MirrorCore implements Channel, ReplicaOwner, AuthorityClientOwner {
  readonly replica: Replica;
  readonly contents: CollectionSet;
  readonly writes: AuthorityClient;
  readonly admission: SubscriptionCredential;
  readonly emitted = new EventReader(timeAsleep() + performance.now());
  readonly events = {
    changes: new Listeners<[Changes]>(),
    commit: new Listeners<[CommitInfo, boolean]>(),
    repair: new Listeners<[RepairMethod]>(),
    state: new Listeners<[MirrorState]>(),
    /** Fires after any event, so that waits can test their conditions. */
    news: new Listeners<[]>(),
  };
  /** Resolves with the failure, as soon as there is one. */
  readonly stopped: Promise<MirrorbusError>;
  /** Resolves after that, once every write has its outcome. */
  readonly ended: Promise<unknown>;
  clientId: bigint | undefined;
  /** True while the local store is being read. The mirror subscribes only after that. */
  loading: boolean;
  failure: MirrorbusError | undefined;
  trouble: DialProblem | undefined;
  serving: ServingT | undefined;
  /** There is none until the first smooth collection. */
  motion: MirrorMotion | undefined;

  readonly #note: SubscribeT;
  #identity: Identity;
  /** The client's token is not the application's, and is not a replacement that has yet to serve. */
  #tokenRenewable: boolean;
  readonly #tokenGiven: boolean;
  /** The broker has said in this session that the client id is another user's. */
  #clientTaken = false;
  #link: Link | undefined;
  /** The state from the local store, which is shown until the replica has one. */
  #restored: RestoredState | undefined;
  #stop!: (failure: MirrorbusError) => void;
  #writesEnded: Promise<void> | undefined;
  /** The view. Once set it stays set, since a view's steps cannot turn back into commits. */
  #cells: bigint[] | undefined;
  #lazyCells: () => Iterable<bigint> = () => [];
  #viewChanged = false;
  #told = "connecting false undefined";
  #writesUntold = false;

  constructor(
    readonly channel: number,
    readonly topic: string,
    options: SubscribeOptions,
    private readonly host: MirrorCoreHost,
  ) {
    checkName("a topic's name", topic);
    const { maxRate = 0, maps = false, credential = "", localStore } = options;
    if (localStore !== undefined && (typeof localStore !== "string" || localStore === ""))
      throw invalid("localStore is the name of a database or a folder");
    this.#note = Object.assign(new SubscribeT(channel, topic, intervalOf(maxRate)), { maps });
    this.#identity = newIdentity(options);
    this.clientId = clientIdOf(this.#identity);
    this.#tokenGiven = options.token !== undefined;
    this.#tokenRenewable = !this.#tokenGiven;
    this.loading = localStore !== undefined;
    this.admission = new SubscriptionCredential(credential, () => {
      this.wake();
      this.notifyState();
    });
    this.contents = new CollectionSet(options.types ?? []);
    this.writes = new AuthorityClient(this, new Prediction(this.contents));
    this.replica = new Replica(this, this.clientId !== undefined || (options.holdOnGap ?? false));
    this.stopped = new Promise((resolve) => (this.#stop = resolve));
    this.ended = this.stopped.then(async () => {
      await this.#writesEnded;
      this.#notifyWrites();
    });
    if (options.view && options.tiers)
      throw invalid("give a view or tiers, not both: tiers list their own cells");
    if (options.view) this.setView(options.view);
    if (options.tiers) this.setTiers(options.tiers);
  }

  get state(): MirrorState {
    if (this.failure) return "failed";
    if (this.trouble?.kind === "paused" || this.#refusal) return "paused";
    const { state } = this.replica;
    return this.#restored && state !== "failed" ? "stale" : state;
  }

  get error(): MirrorbusError | undefined {
    const { refusal } = this.replica;
    return this.failure ?? (this.state === "failed" ? refusal : (this.#obstacle ?? refusal));
  }

  /** The verified state that is shown, from the broker or from the local store. */
  get shown(): Partial<RestoredState> & { commit: CommitInfo } {
    return this.#restored ?? this.replica;
  }

  /** Why it is paused, has no connection, or cannot store its writes. */
  get #obstacle(): MirrorbusError | undefined {
    const { trouble, writes } = this;
    if (trouble?.kind === "paused") return trouble.error;
    const failing = trouble?.kind === "failing" ? trouble.error : undefined;
    return this.#refusal ?? writes.journal?.error ?? failing;
  }

  get #refusal(): MirrorbusError | undefined {
    return this.admission.refusal ?? this.writes.authorship.conflict;
  }

  get hasPublisher(): boolean {
    return this.serving?.hasPublisher ?? false;
  }

  /** A count that rises while a large write gets through to the broker. */
  get fragmentsTaken(): number {
    return this.#link?.fragmentsTaken(this.channel) ?? 0;
  }

  // ---- For the application.

  setMaxRate(maxRate: number): void {
    const interval = intervalOf(maxRate);
    if (this.failure) throw this.failure;
    if (interval === this.#note.minIntervalUs) return;
    this.#note.minIntervalUs = interval;
    if (this.admission.isOpen) this.#link?.post(NoteBody.Pace, new PaceT(this.channel, interval));
    this.wake();
  }

  setView(cells: Iterable<bigint | number>): void {
    const wanted = [...new Set(Array.from(cells, toCell))];
    if (wanted.length > maxViewCells)
      throw new MirrorbusError("OutOfRange", `a view has at most ${maxViewCells} cells`);
    const mark = wanted.find(isTierMark);
    if (mark !== undefined) throw invalid(`cell ${mark} is reserved`);
    this.#setCells(wanted);
  }

  setTiers(tiers: Iterable<Tier>): void {
    this.#setCells(listTiers(tiers));
  }

  #setCells(list: bigint[]): void {
    this.#cells = list;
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

  /** Gives the smooth collections the state that is shown, if it is whole. */
  recordMotion(): void {
    const state = this.motion && this.#wholeState();
    if (state) this.motion?.take(state, timeAsleep() + performance.now());
  }

  /** With no mutator's name, an input. */
  write(
    mutator: string | undefined,
    type: EntityType<unknown>,
    args: unknown,
    options: WriteOptions,
  ): Promise<Outcome> {
    this.checkWritable();
    return this.writes.add(mutator, type, args, options);
  }

  checkWritable(): void {
    if (this.failure) throw this.failure;
    if (this.writes.closing) throw new MirrorbusError("Cancelled", "the mirror is closing");
    if (this.clientId === undefined) throw wrongState("subscribe with `join` to write");
  }

  /** Ends it at once. */
  leave(reason: MirrorbusError): void {
    if (this.#link && this.admission.isOpen) this.writes.leave(this.#link);
    this.host.remove(this.channel);
    this.end(reason);
  }

  wake(): void {
    this.host.wake();
  }

  writesChanged(): void {
    this.wake();
    if (this.#writesUntold) return;
    this.#writesUntold = true;
    queueMicrotask(() => {
      if (this.#writesUntold) this.#notifyWrites();
    });
  }

  // ---- For the local store.

  /** With an `adopter`, it only sends the slot's writes, which that one shows. */
  restore(own: OwnSlot, adopter?: AuthorityClient): void {
    const { writes, replica } = this;
    const { head } = own.slot.log;
    const { identity = this.#identity, position = writes.log.position } = head
      ? restoreLog(head)
      : {};
    this.#identity = { ...identity, claimed: identity.claimed || this.#identity.claimed };
    this.clientId = clientIdOf(identity);
    this.#restored = restoreState(own, this.contents);
    this.contents.bind(this.#restored?.store);
    this.recordMotion();
    const stateThrough = this.#restored && !own.borrowed ? own.state?.through : undefined;
    const journal = new WriteJournal(
      own.slot,
      stateThrough ?? 0,
      {
        head: () => ({
          ...this.#identity,
          ...writes.head,
          usedAt: adopter ? (head?.usedAt ?? 0) : Date.now(),
        }),
        snapshot: () =>
          !adopter && replica.exact && replica.store
            ? snapshotOf(replica.store, replica.commit)
            : undefined,
        saved: () => {
          writes.onSaved();
          this.wake();
          this.notifyState();
        },
      },
      instant(),
    );
    writes.authorship.user = head?.user;
    writes.restore(journal, position, { epoch: head?.epoch ?? 0n, commit: head?.commit ?? 0n });
    adopter?.adopt(writes);
  }

  finishLoading(): void {
    this.loading = false;
    this.writesChanged();
  }

  // ---- For the connection.

  open(link: Link): void {
    this.#link = link;
  }

  lost(now: number): void {
    this.#link = undefined;
    this.#clientTaken = false;
    this.admission.onSessionLost();
    this.#stopFollowing(now);
  }

  pause(error: MirrorbusError, now: number): void {
    this.admission.onRefused(error, now);
    this.#clientTaken = error.code === "AlreadyExists";
    this.#changeClientIfTaken(now);
    this.#stopFollowing(now);
  }

  end(error: MirrorbusError): void {
    if (this.failure) return;
    this.failure = error;
    this.#writesEnded = this.writes.end(error);
    // This may be inside a listener, whose frame must be told first.
    this.writesChanged();
    this.#stop(error);
    this.lost(0);
  }

  onTrouble(trouble: DialProblem | undefined): void {
    this.trouble = trouble;
    this.notifyState();
  }

  merge(deliver: () => void): void {
    this.replica.merge(deliver);
    this.notifyState();
  }

  onNote(note: Note, now: number): void {
    if (note instanceof RecheckT) this.replica.recheck(now);
    if (note instanceof ServingT) {
      this.serving = note;
      this.#identity.claimed = note.claimed;
      this.#tokenRenewable = !this.#tokenGiven;
      this.admission.onServing();
      this.replica.onServing(note, now);
      this.writes.onServing();
      this.emitted.wasAbsent ||= this.replica.state === "absent";
    }
    this.notifyState();
  }

  onPiece(piece: Piece, now: number): void {
    this.replica.onPiece(piece, now);
    this.notifyState();
  }

  onBeat(beat: Beat, now: number): void {
    this.replica.onBeat(beat, now);
    this.notifyState();
  }

  work(link: Link, requests: RequestT[], now: number, replacingToken: boolean): number {
    if (this.loading) return Infinity;
    this.#changeClientIfTaken(now);
    const applyAt = this.#apply(link, now);
    if (!this.admission.isOpen) return applyAt;
    if (this.#viewChanged) link.post(NoteBody.View, this.#takeView() ?? new ViewT(this.channel));
    const { channel, replica } = this;
    const request = replica.takeRequest(now, link.roundTrip, () => link.allowRepeat(channel, now));
    if (request) requests.push(Object.assign(request, { channel }));
    const ack = replica.takeAck();
    if (ack) link.ack(channel, ack);
    const maySend = this.state === "verified" && this.hasPublisher && this.serving?.current;
    // A write that is made after a replacement must not be judged by what was replaced.
    const replacing = replacingToken || this.admission.replacing;
    const sendAt = maySend && !replacing ? this.writes.work(link) : Infinity;
    return Math.min(applyAt, replica.deadline, sendAt);
  }

  // ---- For the replica.

  checkTypes(types: readonly Type[]): void {
    this.contents.check(types);
  }

  applied(repair: RepairMethod | undefined): void {
    const { store, exact, commit } = this.replica;
    this.#restored = undefined;
    this.contents.bind(store);
    this.recordMotion();
    if (exact) this.writes.journal?.stateChanged();
    if (exact && store && this.clientId !== undefined) {
      const records = this.contents.of(ClientRecord);
      const record = records.valueOf(records.confirmed(this.clientId)) as ClientRecord | undefined;
      const own = record?.opener === this.#identity.opener ? record : undefined;
      this.writes.onVerified(own, { epoch: store.epoch, commit: commit.number });
    }
    this.#notifyChanges();
    if (exact && store) this.#announceEvents(store);
    this.events.commit.notify(commit, exact);
    if (repair) this.events.repair.notify(repair);
    this.writes.notify();
  }

  notifyState(): void {
    if (this.replica.merging) return;
    const told = `${this.state} ${this.hasPublisher} ${this.#obstacle?.message}`;
    if (told !== this.#told) {
      this.#told = told;
      this.events.state.notify(this.state);
    }
    this.events.news.notify();
  }

  /** Subscribes, or renews the credential, once there is one. Returns when to try again. */
  #apply(link: Link, now: number): number {
    const { isOpen, refusal } = this.admission;
    const credential = this.admission.take(now);
    if (credential && isOpen) {
      link.post(NoteBody.Renew, new RenewT(this.channel, null, [...credential]));
    } else if (credential) {
      const view = this.#takeView();
      const note = Object.assign(new SubscribeT(), this.#note, this.#identity, {
        token: [...this.#identity.token],
        credential: [...credential],
        view,
        ...this.replica.reopen(view !== null),
      });
      link.post(NoteBody.Subscribe, note);
    }
    if (refusal !== this.admission.refusal) this.writesChanged();
    return this.admission.deadline(now);
  }

  /** A client id belongs to one user, so under another user the mirror becomes a new client. */
  #changeClientIfTaken(now: number): void {
    const { writes, admission } = this;
    if (!this.#clientTaken || !this.#tokenRenewable || !writes.authorship.mayChangeClient) return;
    this.#clientTaken = this.#tokenRenewable = false;
    this.#identity = renewIdentity(this.#identity);
    this.clientId = clientIdOf(this.#identity);
    admission.replace(admission.credential);
    // The state that it has includes the old client's private cell.
    this.replica.follow(undefined, 0n, now);
    this.replica.requestBaseline(now);
    writes.onNewClient();
  }

  #wholeState(): WholeState | undefined {
    const restored = this.#restored;
    if (restored) return { store: restored.store, commits: [restored.commit], freshness: {} };
    const { replica } = this;
    const { store, exact, freshness } = replica;
    if (!store || !exact) return undefined;
    const commits = Array.from({ length: store.tierCount }, (_, tier) => replica.tier(tier).commit);
    return { store, commits, freshness };
  }

  #stopFollowing(now: number): void {
    this.serving = undefined;
    this.replica.follow(undefined, 0n, now);
    this.writes.journal?.hurry();
    this.notifyState();
  }

  #takeView(): ViewT | null {
    this.#viewChanged = false;
    if (!this.#cells) return null;
    const marks = this.#cells.filter(isTierMark).length;
    const room = maxViewCells + marks - this.#cells.length;
    const list = [...this.#cells, ...[...this.#lazyCells()].reverse().slice(0, room)];
    return new ViewT(this.channel, marks > 0 ? list : [...new Set(list)].sort(ascending));
  }

  #announceEvents(store: Store): void {
    this.emitted.announce({
      store,
      commitTime: this.replica.commit.time,
      now: timeAsleep() + performance.now(),
      publisherAhead: this.replica.freshness.publisherAhead,
      wishedView: this.#cells,
      client: this.clientId,
      opener: this.#identity.opener,
      openerIsStored: this.writes.journal !== undefined,
    });
  }

  #notifyWrites(): void {
    this.#notifyChanges();
    this.writes.notify();
    this.notifyState();
  }

  #notifyChanges(): void {
    this.#writesUntold = false;
    this.events.changes.notify(this.contents.announce());
  }
}
