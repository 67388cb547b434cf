import { toUtf8 } from "../base/bytes.js";
import { invalid, wrongState, type MirrorbusError } from "../base/errors.js";
import { forwardFromProxies, Handle, unproxied } from "../base/handle.js";
import { timeAsleep } from "../session/sleep.js";
import type { MapChange } from "../maps/map-change.js";
import { ChosenFields } from "../motion/chosen-fields.js";
import { MirrorMotion } from "../motion/mirror-motion.js";
import type { MotionOptions } from "../motion/motion-options.js";
import { withRoundedChanges } from "../motion/replay.js";
import { SmoothCollection } from "./smooth-collection.js";
import { MirrorMaps } from "./mirror-maps.js";
import { SharedMap, type MapOptions } from "./shared-map.js";
import type { EventInfo } from "../rows/event-info.js";
import { Lobby } from "../schema/builtin_mirrorbus.js";
import type { AnyEntity, EntityRef, EntityType, Init, Key } from "../schema/entity-type.js";
import { allPublic, ascending, inView, toCell } from "../state/cells.js";
import { maxTiers, type Tier } from "../state/tiers.js";
import type {
  CommitInfo,
  MirrorState,
  MirrorStats,
  RepairMethod,
  TierStatus,
} from "../sync/status.js";
import type { Cancellation } from "../writes/input-log.js";
import type { Outcome } from "../writes/outcome.js";
import { decodeArguments, PendingWrite } from "../writes/pending-write.js";
import type { Mutator } from "../writes/transaction.js";
import type { CallOptions, CallOutcome } from "../writes/call.js";
import type { WriteOptions } from "../writes/logged-write.js";
import type { Credential } from "../session/subscription-credential.js";
import { whyHeld } from "./authority-client.js";
import { close, lingerOf, type CloseOptions, type CloseReport } from "./closing.js";
import { Change, Collection } from "./collection.js";
import { until, type WaitOptions } from "../base/listeners.js";
import type { LocalStore } from "./local-store.js";
import type { MirrorCore } from "./mirror-core.js";

export interface LobbyEntry {
  readonly client: bigint;
  /** The id of its player, if the authority has given it one. */
  readonly player: bigint | null;
  /** False while its grace time runs. */
  readonly connected: boolean;
}

type ValueOf<Type> = Type extends EntityType<infer T> ? T : never;

function checkMutatorName(name: string): void {
  if (name === "" || toUtf8(name).length > 255 || name.startsWith("mb.")) {
    throw invalid('a mutator\'s name has 1 to 255 bytes, and does not start with "mb."');
  }
}

/** A verified copy of a topic. Each `on...` adds a listener, and returns the function that removes it. */
export class Mirror extends Handle {
  static {
    forwardFromProxies(this, "Mirror");
  }

  readonly #core: MirrorCore;
  readonly #keeper: LocalStore | undefined;
  readonly #maps: MirrorMaps | undefined;

  /** @internal */
  constructor(core: MirrorCore, maps: boolean, keeper: LocalStore | undefined) {
    super();
    this.#core = core;
    this.#keeper = keeper;
    this.#maps = maps ? new MirrorMaps(core) : undefined;
  }

  /** By one of the types given to `subscribe` or, if there were none, by any type's full name. */
  collection<T = AnyEntity, K extends Key = Key>(
    type: EntityType<T, K> | string,
  ): Collection<T, K> {
    return new Collection(this.#core.contents.of(type));
  }

  /** The publisher's, once there is a state. */
  get types(): EntityType[] {
    return this.#core.contents.publishedTypes;
  }

  get state(): MirrorState {
    return this.#core.state;
  }

  /** Why it failed, is paused or has no connection; or why it last refused a frame while unverified. */
  get error(): MirrorbusError | undefined {
    return this.#core.error;
  }

  /** The last one applied. */
  get lastCommit(): CommitInfo {
    return this.#core.shown.commit;
  }

  get hasPublisher(): boolean {
    return this.#core.hasPublisher;
  }

  get stats(): MirrorStats {
    return Object.assign({}, this.#core.replica.stats);
  }

  /**
   * How many milliseconds ago the state that it shows was last known to be the publisher's newest,
   * or Infinity if it never was. It does not depend on clocks that agree.
   */
  age(): number {
    return timeAsleep() + performance.now() - (this.#core.replica.freshness.asOf ?? -Infinity);
  }

  /** What the publisher's clock says now, as in `lastCommit.time`, to within half a round trip. */
  publisherTime(): bigint | undefined {
    const { publisherAhead } = this.#core.replica.freshness;
    if (publisherAhead === undefined) return undefined;
    return BigInt(Math.round(1000 * (timeAsleep() + performance.now() + publisherAhead)));
  }

  /** Changes the `maxRate` given to `subscribe`. 0 is no limit. */
  setMaxRate(maxRate: number): void {
    this.#core.setMaxRate(maxRate);
  }

  /** Waits until it is verified, at or after a commit if one is given. Rejects if it fails or is paused. */
  waitVerified(options: WaitOptions & { commit?: bigint | number } = {}): Promise<void> {
    return this.#wait(
      () =>
        this.state === "verified" &&
        this.#core.replica.tier(maxTiers - 1).commit.number >= (options.commit ?? 0),
      options,
    );
  }

  /** For the changes of every collection. */
  onChange(listener: (change: Change) => void): () => void {
    return this.#core.contents.onAnyChange((shown, change) => {
      listener(new Change(shown, change));
    });
  }

  /** After each frame's changes. Unverified, the mirror may hold a mix of commits. */
  onCommit(listener: (commit: CommitInfo, verified: boolean) => void): () => void {
    return this.#core.events.commit.add(listener);
  }

  /** When `state` or `hasPublisher` changes, or the reason why there is no connection. */
  onState(listener: (state: MirrorState) => void): () => void {
    return this.#core.events.state.add(listener);
  }

  /** After the changes of a recovery. */
  onRepair(listener: (report: { readonly method: RepairMethod }) => void): () => void {
    return this.#core.events.repair.add((method) => {
      listener({ method });
    });
  }

  /** Fetches the whole state again. The present one stays readable meanwhile. */
  requestBaseline(): void {
    this.#core.replica.requestBaseline(0);
    this.#core.wake();
  }

  /**
   * Ends the subscription: at once if no write is pending, and otherwise when they are settled or
   * have stopped making progress. It takes no new ones meanwhile. The promise never rejects.
   */
  close(options: CloseOptions = {}): Promise<CloseReport> {
    return close(this.#core, lingerOf(options), this.#keeper);
  }

  /** Replaces the credential or its callback. A mirror that was refused goes on, with its edits. */
  setCredential(credential: Credential): void {
    for (const core of [this.#core, ...(this.#keeper?.helpers ?? [])])
      core.admission.replace(credential);
    this.#core.writesChanged();
  }

  /**
   * Waits until the local store has been read, and has every write made or cancelled so far.
   * Rejects if it cannot be read or written.
   */
  waitStored(options: WaitOptions = {}): Promise<void> {
    const core = this.#core;
    let stored: (() => boolean) | undefined;
    const ready = () => {
      if (!this.#keeper) throw wrongState("subscribe with `localStore` to store writes");
      if (!core.loading && (stored ??= core.writes.checkpoint())()) return true;
      const error = core.writes.journal?.error ?? core.failure;
      if (error) throw error;
      return false;
    };
    return until(core.events.news, ready, options, () => "the local store has not answered");
  }

  // ---- Events. A mirror gets none from before it joined, or before its view had their cell.

  /**
   * For each event of a type, once and in order, after the changes of its commit and before
   * `onCommit`. The type is given as for `collection`.
   */
  onEvent<T = AnyEntity>(
    type: EntityType<T> | string,
    listener: (event: T, info: EventInfo) => void,
  ): () => void {
    const shown = this.#core.contents.of(type);
    return this.#core.emitted.listen(shown.name, (row, info) => {
      listener(shown.valueOf(row) as T, info);
    });
  }

  /** With a count of events, of any type, that came too late or were no longer kept. */
  onEventsMissed(listener: (count: number) => void): () => void {
    return this.#core.emitted.missedListeners.add(listener);
  }

  /** The sum of those counts. */
  get eventsMissed(): number {
    return this.#core.emitted.missed;
  }

  // ---- Views. Cell 0 and the client's own private cell come with any view.

  /** The mirror stays verified on its old view until the new one arrives. */
  setView(cells: Iterable<bigint | number>): void {
    this.#core.setView(cells);
  }

  /** Back to all cells that are not private. */
  viewAll(): void {
    this.#core.setView([allPublic]);
  }

  /** Whether the mirror holds this cell as of `lastCommit`, though it may be empty. */
  hasCell(cell: bigint | number): boolean {
    const { store } = this.#core.shown;
    return store !== undefined && inView(store.view ?? new Set([allPublic]), toCell(cell));
  }

  /**
   * As `setView`, with the cells in 1 to 8 tiers. Each tier holds the state of its own commit, but
   * for entities that have crossed tiers since, which are newer, or have gone from the view.
   * `lastCommit` and `age` are the first tier's. `waitVerified` waits for all to reach its commit.
   */
  setTiers(tiers: Iterable<Tier>): void {
    this.#core.setTiers(tiers);
  }

  /** The tiers that it holds, set or assigned, from the nearest. A view with no tiers counts as one. */
  get tiers(): TierStatus[] {
    const { replica } = this.#core;
    if (!replica.store) return [{ commit: this.lastCommit, age: this.age() }];
    const now = timeAsleep() + performance.now();
    return Array.from({ length: replica.store.tierCount }, (_, number) => {
      const { commit, freshness } = replica.tier(number);
      return { commit, age: now - (freshness.asOf ?? -Infinity) };
    });
  }

  /** The place in `tiers` of a cell that it holds. */
  tierOf(cell: bigint | number): number | undefined {
    return this.hasCell(cell) ? this.#core.shown.store?.tierOf(toCell(cell)) : undefined;
  }

  // ---- Clients of an authority.

  /** With `join`. It is undefined until a local store has been read, and changes with the user. */
  get clientId(): bigint | undefined {
    return this.#core.loading ? undefined : this.#core.clientId;
  }

  /** By client. */
  get lobby(): LobbyEntry[] {
    return [...this.collection(Lobby)].sort((a, b) => ascending(a.client, b.client));
  }

  onLobby(listener: (entry: LobbyEntry, left: boolean) => void): () => void {
    return this.collection(Lobby).onChange((change) => {
      listener(change.entity, change.kind === "removed");
    });
  }

  /** Queues an input, which waits through any outage, and returns its number, from 1. */
  send<T>(type: EntityType<T>, input: NoInfer<Init<T>>, options: WriteOptions = {}): number {
    void this.#core.write(undefined, type, input, options);
    return this.lastWrite;
  }

  /** Inputs up to this number are settled. Replay the later ones on top of the mirror's state. */
  get inputsIncluded(): number {
    return this.#core.writes.included;
  }

  /** These inputs may or may not have been taken. They are not sent again. */
  onInputsUnknown(listener: (first: number, last: number) => void): () => void {
    return this.#core.writes.events.inputsUnknown.add(listener);
  }

  // ---- Smooth motion. The types must be among those given to `subscribe`.

  /** Shows the entities a moment ago, with these fields interpolated. Each call adds a collection. */
  smooth<T>(type: EntityType<T>, options: MotionOptions<NoInfer<T>>): SmoothCollection<T> {
    const core = this.#core;
    const reader = core.contents.of(type);
    if (!reader.ownType) throw invalid(`list ${reader.name} in the types given to subscribe`);
    const fields = new ChosenFields(reader.ownType, options as MotionOptions<AnyEntity>);
    const motion = (core.motion ??= new MirrorMotion());
    const set = motion.add(reader, fields);
    core.recordMotion();
    return new SmoothCollection(motion.playback, set);
  }

  /**
   * Moves on the moment that all smooth collections show, and returns it. Call it once for each
   * picture. The moment trails `publisherTime()` by a delay that covers the frames' interval and
   * their jitter. While there is none, the collections show the newest state.
   */
  advanceMotion(): bigint | undefined {
    const { motion, replica, writes } = this.#core;
    motion?.advance(replica.freshness, timeAsleep() + performance.now());
    const moment = motion?.playback.moment;
    return (writes.shownMoment = moment === undefined ? undefined : BigInt(moment));
  }

  /**
   * An entity as it will be once the authority has taken this client's pending inputs of these
   * types; by default its player in the lobby. For each input, `step` returns the fields that it
   * changes, which are rounded as the authority will round them.
   */
  replay<T, Input extends EntityType<unknown>>(
    type: EntityType<T>,
    inputs: readonly Input[],
    step: (self: NoInfer<T>, input: ValueOf<Input>, type: Input) => NoInfer<Init<T>> | undefined,
    id?: EntityRef<NoInfer<T>>,
  ): T | undefined {
    const { contents, writes, clientId } = this.#core;
    const reader = contents.of(type);
    const wanted =
      id ?? (clientId === undefined ? null : this.collection(Lobby).get(clientId)?.player);
    const row = wanted == null ? undefined : reader.findId(wanted);
    if (!row) return undefined;
    const entityType = reader.typeOf(row);
    let self = reader.valueOf(row) as AnyEntity;
    for (const { name, mutation, withdrawn, fields } of writes.pending) {
      const input = inputs.find((each) => each.name === name);
      if (!input || mutation || withdrawn) continue;
      const value = decodeArguments(unproxied(input).type, fields) as ValueOf<Input>;
      const changes = step(self as T, value, input);
      if (changes) self = withRoundedChanges(entityType, self, changes);
    }
    return self as T;
  }

  // ---- Mutations. The collections show the verified state with the pending ones run on top.

  /** How to predict the mutations of this name. */
  addMutator<T>(name: string, type: EntityType<T>, mutator: Mutator<NoInfer<T>>): void {
    checkMutatorName(name);
    this.#core.writes.addMutator(name, type, mutator);
  }

  /**
   * Predicts a mutation at once, if it has the mutator, and queues it for the authority. It throws
   * if it cannot queue it; the promise never rejects. Listeners hear of it in a microtask.
   */
  mutate<T>(
    name: string,
    type: EntityType<T>,
    args: NoInfer<Init<T>>,
    options: WriteOptions = {},
  ): Promise<Outcome> {
    checkMutatorName(name);
    return this.#core.write(name, type, args, options);
  }

  /** Writes to maps are among them. */
  get pendingMutations(): number {
    return this.#core.writes.mutations;
  }

  /** Waits until no mutation is pending. A timeout takes none back. Rejects while writes are held. */
  waitSettled(options: WaitOptions = {}): Promise<void> {
    return this.#wait(() => {
      if (this.writesHeld) throw wrongState(whyHeld);
      return !this.#core.loading && !this.#core.writes.unsettled;
    }, options);
  }

  // ---- Calls. One starts in its turn among this client's writes, and holds none of them up.

  /** Asks the authority for an answer. It throws if it cannot queue the call; the promise never rejects. */
  call<T, A>(
    name: string,
    requestType: EntityType<T>,
    request: NoInfer<Init<T>>,
    answerType: EntityType<A>,
    options: CallOptions,
  ): Promise<CallOutcome<A>> {
    this.#core.checkWritable();
    return this.#core.writes.call(name, requestType, request, answerType, options) as Promise<
      CallOutcome<A>
    >;
  }

  // ---- Pending writes: inputs and mutations alike.

  /** The number of the last write that was made, as `cancel` takes it. */
  get lastWrite(): number {
    return this.#core.writes.lastNumber;
  }

  /** In the order in which they go out. */
  get pendingWrites(): PendingWrite[] {
    return this.#core.writes.pending.map((write) => new PendingWrite(write));
  }

  /** Takes a write back, with its prediction. If it was sent, its outcome says whether it had run. */
  cancel(number: number): Cancellation {
    return this.#core.writes.cancel(number);
  }

  /** For every write, also those that an earlier run left in the local store. */
  onSettled(listener: (write: PendingWrite, outcome: Outcome) => void): () => void {
    return this.#core.writes.events.settled.add(listener);
  }

  /** When `pendingWrites` or `writesHeld` may have changed. */
  onPending(listener: () => void): () => void {
    return this.#core.writes.events.pending.add(listener);
  }

  /** A mutation's fate is unknown, so later writes wait for `resumeWrites` or `discardWrites`. */
  get writesHeld(): boolean {
    return this.#core.writes.held;
  }

  onWritesHeld(listener: () => void): () => void {
    return this.#core.writes.events.held.add(listener);
  }

  resumeWrites(): void {
    this.#core.writes.release("resume");
  }

  /** Rejects the writes that are held, with `Cancelled`, and lets later ones go. */
  discardWrites(): void {
    this.#core.writes.release("discard");
  }

  // ---- Shared maps. Every map in the view is held, opened or not.

  map(name: string, options: MapOptions = {}): SharedMap {
    return new SharedMap(this.#needMaps(), name, options);
  }

  onAnyMapChange(listener: (change: MapChange) => void): () => void {
    const maps = this.#needMaps();
    maps.followsAll = true;
    return maps.listeners.add(listener);
  }

  #needMaps(): MirrorMaps {
    if (!this.#maps) throw wrongState("subscribe with `maps` to use shared maps");
    return this.#maps;
  }

  #wait(ready: () => boolean, options: WaitOptions): Promise<void> {
    return until(
      this.#core.events.news,
      () => {
        if ((this.state === "failed" || this.state === "paused") && this.error) throw this.error;
        return ready();
      },
      options,
      () => {
        const { topic, trouble, writes } = this.#core;
        const { length } = writes.pending;
        const pending = length === 1 ? "1 pending write" : `${length} pending writes`;
        return (
          `${topic} is ${this.state} at commit ${this.lastCommit.number}` +
          (length > 0 ? `, and ${pending} may still happen` : "") +
          (trouble ? `: ${trouble.error.message}` : "")
        );
      },
    );
  }
}
