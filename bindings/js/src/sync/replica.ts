// A receiver: it follows one source, verifies, and drives its own recovery. It has no socket and
// no clock. docs/reference/protocol.md, from "Requests" on, has the rules.
import { asDataLoss, MirrorbusError } from "../base/errors.js";
import { HeldT, RequestT, SlotRangeT, type ServingT } from "../generated/wire.js";
import type { Type } from "../schema/type.js";
import { FrameKind, readFrame, type Frame as PlainFrame, type SlotRange } from "../state/frame.js";
import { Store } from "../state/store.js";
import { maxTiers } from "../state/tiers.js";
import { FrameAssembler, type Piece } from "./frame-assembler.js";
import { updated, type Freshness } from "./freshness.js";
import { countSlots, maxRangesAsked, remainder } from "./ranges.js";
import { RequestKind, RequestTracker, type Request } from "./request-tracker.js";
import { MirrorStats, type CommitInfo, type MirrorState, type RepairMethod } from "./status.js";

export interface Position {
  epoch: bigint;
  commit: bigint;
  digest: bigint;
}

export interface Beat extends Position {
  lastFrame: bigint;
  /** Whether the source asks for an ack. */
  probe: boolean;
  freshness: Freshness;
}

export interface ReplicaOwner {
  /** Throws if the application cannot read these types. */
  checkTypes(types: readonly Type[]): void;
  /** A frame, or a whole stream, has been applied. `store` may be a new one. */
  applied(repair: RepairMethod | undefined): void;
}

/** With what the envelope of its last piece said. */
type ReceivedFrame = PlainFrame & Pick<Piece, "more" | "freshness">;

interface TierPosition {
  readonly commit: CommitInfo;
  readonly freshness: Freshness;
}

interface RangeTransfer {
  /** The state that a baseline builds. A repair has none, and keeps `frames` until it closes. */
  fresh: Store | undefined;
  frames: ReceivedFrame[];
  begin: bigint;
  latest: bigint;
}

const maxWaitingFrames = 1024;
const maxWaitingBytes = 16 << 20;

export class Replica {
  readonly stats = new MirrorStats();
  store: Store | undefined;
  commit: CommitInfo = { number: 0n, tick: 0n, digest: 0n, time: 0n };
  /** The commit, or the view's step, last applied. */
  newest = 0n;
  /** What the source serves: 0 for nothing, and undefined while it is not heard. */
  epoch: bigint | undefined;
  /** Whether `store` is exactly the state of `commit`. */
  exact = false;
  refusal: MirrorbusError | undefined;
  /** How recent the state in `store` is. */
  freshness: Freshness = {};

  readonly #requests = new RequestTracker();
  readonly #assembler = new FrameAssembler();
  /** During `merge`: what the owner has yet to be told. */
  #untold: { applied: boolean; repair?: RepairMethod } | undefined;
  /** Names the last subscription, whose transfer the next one may continue. */
  #ticket = 0n;
  /** A subscription with a view has been opened, and has had no Serving yet. */
  #viewReopened = false;
  #ackDue = false;
  #chain = 0n;
  /** By tier: where it is, if that is behind `commit`. */
  #trailing: (TierPosition | undefined)[] = [];
  /** The digest by which the source knows `newest`. It leaves out the tiers that trail. */
  #sentDigest = 0n;
  #lastFrame = 0n;
  #stream: RangeTransfer | undefined;
  #wantsBaseline = false;
  #recovering = false;
  #sourceBehind = false;
  #mismatch = false;
  #waiting: ReceivedFrame[] = [];
  #waitingBytes = 0;
  #lastDivergence = -Infinity;
  #backoff = 0;

  constructor(
    private readonly owner: ReplicaOwner,
    private readonly holdOnGap: boolean,
  ) {}

  get state(): MirrorState {
    if (this.#mismatch) return "failed";
    if (!this.store) return this.epoch === 0n ? "absent" : "connecting";
    if (!this.epoch || this.#sourceBehind) return "stale";
    return this.exact && !this.#requests.open ? "verified" : "repairing";
  }

  tier(number: number): TierPosition {
    return this.#trailing.at(number) ?? { commit: this.commit, freshness: this.freshness };
  }

  get merging(): boolean {
    return this.#untold !== undefined;
  }

  /** The owner hears once of all the frames that `deliver` brings. */
  merge(deliver: () => void): void {
    const untold: { applied: boolean; repair?: RepairMethod } = (this.#untold = { applied: false });
    try {
      deliver();
    } finally {
      this.#untold = undefined;
    }
    if (untold.applied) this.owner.applied(untold.repair);
  }

  takeAck(): Position | undefined {
    const due = this.#ackDue && this.state === "verified";
    this.#ackDue = false;
    return due
      ? { epoch: this.epoch ?? 0n, commit: this.newest, digest: this.#sentDigest }
      : undefined;
  }

  get deadline(): number {
    return this.epoch ? this.#requests.deadline : Infinity;
  }

  takeRequest(now: number, roundTrip: number, allowRepeat: () => boolean): RequestT | undefined {
    const due = this.epoch ? this.#requests.takeDue(now, roundTrip, allowRepeat) : undefined;
    if (!due) return undefined;
    const request = new RequestT(0, due.id, due.kind, due.epoch, due.base);
    request.ranges = due.ranges
      .slice(0, maxRangesAsked)
      .map((range) => new SlotRangeT(range.collection, range.first, range.end));
    request.close = due.kind === RequestKind.Ranges && due.ranges.length <= maxRangesAsked;
    request.held = this.#assembler.held.map(({ hash, size }) => new HeldT(hash, BigInt(size)));
    return request;
  }

  /** For a new subscription: where it is, in the terms of a Subscribe. */
  reopen(asksForView: boolean): { epoch: bigint; commit: bigint; resume: bigint } {
    this.#viewReopened = asksForView || Boolean(this.store?.view ?? this.#stream?.fresh?.view);
    return { epoch: this.store?.epoch ?? 0n, commit: this.newest, resume: this.#ticket };
  }

  onServing({ epoch, lastFrame, ticket, resumed }: ServingT, now: number): void {
    // The steps of a view belong to one subscription.
    if (this.#viewReopened && !resumed) this.#requests.clear();
    this.#viewReopened = false;
    this.#ticket = ticket || this.#ticket;
    this.follow(epoch, lastFrame, now);
  }

  /** The source says what it serves, or is lost. A transfer goes on if its epoch comes back. */
  follow(epoch: bigint | undefined, lastFrame: bigint, now: number): void {
    if (epoch === this.epoch) return;
    this.epoch = epoch;
    this.#lastFrame = lastFrame;
    this.#sourceBehind = false;
    this.#takeWaiting();
    if (!epoch) return;
    this.#mismatch = false;
    const { open } = this.#requests;
    if (open?.epoch === epoch) {
      this.#requests.ask(open, now);
    } else if (epoch !== this.store?.epoch || this.#wantsBaseline) {
      this.requestBaseline(now);
    } else {
      this.#stream = undefined;
      this.#ask(RequestKind.Delta, this.#chain, now);
    }
  }

  requestBaseline(due: number): void {
    this.#wantsBaseline = true;
    this.#stream = undefined;
    this.#requests.clear();
    if (this.epoch)
      this.#ask(RequestKind.Baseline, this.epoch === this.store?.epoch ? this.newest : 0n, due);
  }

  onBeat(beat: Beat, now: number): void {
    if (beat.epoch !== this.epoch) return;
    this.#countLoss(beat.lastFrame, 0n);
    this.#ackDue ||= beat.probe;
    const here = beat.commit === this.newest && beat.digest === this.#sentDigest;
    if (here && this.exact && beat.epoch === this.store?.epoch)
      this.freshness = updated(this.freshness, beat.freshness);
    if (this.state !== "verified") return;
    if (beat.commit > this.newest) this.#catchUp(now);
    else if (beat.commit === this.newest && beat.digest !== this.#sentDigest) this.recheck(now);
  }

  recheck(now: number): void {
    if (this.state !== "verified") return;
    this.exact = false;
    this.#ask(RequestKind.Compare, this.#chain, this.#diverged(now));
  }

  onPiece(piece: Piece, now: number): void {
    this.stats.bytes += piece.messageBytes;
    const request = this.#requests.find(piece.request);
    if (request) this.#requests.onProgress(now);
    const whole = this.#assembler.add(piece, now);
    this.stats.framesAbandoned = this.#assembler.abandoned;
    if (!whole) return;
    this.stats.frames++;
    if (piece.request === 0) this.#countLoss(piece.number, 1n);
    // An ack tells the source that no more answers are needed.
    else if (!request) this.#ackDue = true;
    if (!this.epoch || (piece.request !== 0 && !request)) return;
    let frame: ReceivedFrame;
    try {
      const { more, freshness } = piece;
      frame = Object.assign(
        readFrame(whole, (epoch) => this.#typesOf(epoch)),
        { more, freshness },
      );
    } catch (error) {
      this.#refuse(error);
      return;
    }
    if (frame.epoch !== this.epoch) return;
    if (request) this.#onReply(request, frame, now);
    else this.#onLive(frame, now);
  }

  #ask(kind: RequestKind, base: bigint, due: number): void {
    this.#requests.ask({ kind, epoch: this.epoch ?? 0n, base, ranges: [] }, due);
  }

  /** Fetches the ranges and then the closing delta, unless the source is sending them unasked. */
  #fetch(ranges: SlotRange[], base: bigint, after: ReceivedFrame, now: number): void {
    const kind = ranges.length > 0 ? RequestKind.Ranges : RequestKind.Close;
    const request = { kind, epoch: after.epoch, base, ranges };
    if (after.more) this.#requests.expect(request);
    else this.#requests.ask(request, now);
  }

  #typesOf(epoch: bigint): readonly Type[] | undefined {
    const store = this.#stream?.fresh ?? this.store;
    return store?.epoch === epoch ? store.types : undefined;
  }

  #countLoss(number: bigint, arrived: bigint): void {
    if (number <= this.#lastFrame) return;
    if (this.#typesOf(this.epoch ?? 0n))
      this.stats.framesLost += Number(number - this.#lastFrame - arrived);
    this.#lastFrame = number;
  }

  #refuse(cause: unknown): void {
    this.stats.framesRefused++;
    this.refusal =
      typeof cause === "string" ? new MirrorbusError("DataLoss", cause) : asDataLoss(cause);
  }

  /** Returns when to start the recovery. */
  #diverged(now: number): number {
    this.stats.divergences++;
    this.#recovering = true;
    this.#backoff =
      now - this.#lastDivergence > 10_000 ? 0 : Math.min(5000, Math.max(50, 2 * this.#backoff));
    this.#lastDivergence = now;
    return now + this.#backoff;
  }

  #catchUp(now: number): void {
    this.#recovering = true;
    if (!this.#requests.open) this.#ask(RequestKind.Delta, this.#chain, now);
  }

  // ---- Live frames.

  #onLive(frame: ReceivedFrame, now: number): void {
    if (frame.kind === FrameKind.Mark) {
      this.onBeat({ ...frame, lastFrame: 0n, probe: true }, now);
    } else if (frame.kind !== FrameKind.Delta) {
      this.#refuse("a live frame is not a delta");
    } else if (!this.#typesOf(frame.epoch)) {
      // The baseline to come is newer.
    } else if (this.#stream || this.#wantsBaseline || !this.store) {
      this.#keep(frame);
    } else if (frame.commit <= this.newest) {
      this.#ackDue = true;
    } else if ((this.holdOnGap && frame.base > this.#chain) || this.#tooEarlyFor(frame)) {
      this.#keep(frame);
      this.#catchUp(now);
    } else {
      this.#applyDelta(this.store, frame);
      if (this.exact) this.#requests.clear();
      else this.#recover(now);
      this.#finish(this.exact && this.#recovering ? "delta" : undefined, now);
    }
  }

  /** A frame in which tiers trail does not verify those, so it can only follow a verified state. */
  #tooEarlyFor(frame: ReceivedFrame): boolean {
    return frame.trailingFrom !== 0 && (!this.exact || frame.base > this.#chain);
  }

  #keep(frame: ReceivedFrame): void {
    this.#waiting.push(frame);
    this.#waitingBytes += frame.size;
    while (this.#waiting.length > maxWaitingFrames || this.#waitingBytes > maxWaitingBytes) {
      this.#waitingBytes -= this.#waiting.shift()?.size ?? 0;
      this.stats.framesDropped++;
    }
  }

  #takeWaiting(): ReceivedFrame[] {
    this.#waitingBytes = 0;
    return this.#waiting.splice(0);
  }

  #applyDelta(store: Store, frame: ReceivedFrame): void {
    this.stats.staleRefs += store.apply(frame, frame.base > this.#chain);
    const trailing = frame.trailingFrom === 0 ? 0n : store.digestFromTier(frame.trailingFrom);
    const digest = BigInt.asUintN(64, frame.digest + trailing);
    const agrees = store.digest() === digest;
    // Past a gap, a view may have missed a change of cells that no digest shows.
    if (frame.base <= this.#chain || (agrees && frame.published === 0n)) this.#chain = frame.commit;
    this.#arrive(frame, agrees && this.#chain === frame.commit, digest);
  }

  #arrive(frame: ReceivedFrame, exact: boolean, digest = frame.digest): void {
    const { trailingFrom } = frame;
    this.#trailing = Array.from({ length: trailingFrom === 0 ? 0 : maxTiers }, (_, number) =>
      number >= trailingFrom ? this.tier(number) : undefined,
    );
    this.#sentDigest = frame.digest;
    this.newest = frame.commit;
    this.commit = {
      number: frame.published || frame.commit,
      tick: frame.tick,
      digest,
      time: frame.time,
    };
    this.exact = exact;
    if (exact) this.freshness = updated(this.freshness, frame.freshness);
    this.#sourceBehind = false;
  }

  #recover(now: number): void {
    if (this.#chain < this.newest) this.#catchUp(now);
    else if (!this.#requests.open) this.#ask(RequestKind.Compare, this.#chain, this.#diverged(now));
  }

  #finish(repair: RepairMethod | undefined, now: number): void {
    if (repair === "delta" || repair === "ranges") this.stats.repairs++;
    if (repair === "ranges") this.stats.rangeRepairs++;
    if (this.exact) {
      this.#ackDue = true;
      this.#recovering = false;
      this.refusal = undefined;
    }
    if (this.#untold) Object.assign(this.#untold, { applied: true }, repair && { repair });
    else this.owner.applied(repair);
    if (!this.#requests.open) for (const frame of this.#takeWaiting()) this.#onLive(frame, now);
  }

  // ---- Replies.

  #onReply(request: Request, frame: ReceivedFrame, now: number): void {
    const stream = this.#stream;
    const held = this.store?.epoch === frame.epoch ? this.store : undefined;
    const older =
      held &&
      (frame.commit < this.newest || (frame.published || frame.commit) < this.commit.number);
    if (older || (stream && frame.kind === FrameKind.Delta && frame.commit < stream.latest)) {
      this.#sourceBehind = frame.kind === FrameKind.Mark || frame.commit >= this.newest;
      return;
    }
    if (frame.kind === FrameKind.Mark) {
      if (request.kind !== RequestKind.Baseline) this.requestBaseline(now);
      return;
    }
    // A live frame that was cut off is finished as the reply to a request for a delta.
    if (
      frame.trailingFrom !== 0 &&
      (request.kind !== RequestKind.Delta || this.#tooEarlyFor(frame))
    )
      return;
    const fits =
      request.kind === RequestKind.Baseline
        ? frame.kind === FrameKind.Baseline
        : request.kind === RequestKind.Ranges
          ? frame.commit >= request.base &&
            countSlots(remainder(request.ranges, frame.ranges)) < countSlots(request.ranges)
          : frame.kind === FrameKind.Digests ||
            (frame.kind === FrameKind.Delta && frame.base <= request.base);
    if (!fits) {
      // The frames of a stream share an id, so one may belong to an earlier answer.
      if (!stream && request.kind !== RequestKind.Baseline)
        this.#refuse("a reply is not what was asked for");
      return;
    }
    this.#requests.clear();
    this.#sourceBehind = false;

    if (request.kind === RequestKind.Baseline) this.#onBaseline(frame, now);
    else if (stream && request.kind === RequestKind.Ranges)
      this.#onRanges(stream, request, frame, now);
    else if (stream) this.#onClose(stream, frame, now);
    else if (held) this.#onCatchUp(held, request, frame, now);
  }

  #onCatchUp(store: Store, request: Request, frame: ReceivedFrame, now: number): void {
    if (request.kind === RequestKind.Compare) for (const table of store.tables) table.rehash();
    if (frame.kind === FrameKind.Digests) {
      this.#startStream(undefined, frame, store.rangesThatDiffer(frame), now);
      return;
    }
    const missed = this.#recovering || frame.commit > this.newest;
    this.#applyDelta(store, frame);
    if (!this.exact && request.kind === RequestKind.Compare)
      this.#startStream(undefined, frame, store.rangesThatDiffer(frame), now);
    else if (!this.exact) this.#recover(now);
    this.#finish(this.exact && missed ? "delta" : undefined, now);
  }

  #onBaseline(frame: ReceivedFrame, now: number): void {
    const { origin } = frame;
    if (!origin) return;
    try {
      this.owner.checkTypes(origin.types);
    } catch (error) {
      this.refusal = asDataLoss(error);
      this.#mismatch = true;
      return;
    }
    const fresh = new Store(frame.epoch, origin);
    fresh.apply(frame);
    const rest = remainder(
      origin.slots.map((end, collection) => ({ collection, first: 0, end })),
      frame.ranges,
    );
    if (rest.length > 0) this.#startStream(fresh, frame, rest, now);
    else this.#swapIn(fresh, frame, now);
  }

  #swapIn(fresh: Store, frame: ReceivedFrame, now: number): void {
    this.#stream = undefined;
    if (fresh.digest() !== frame.digest) {
      this.requestBaseline(this.#diverged(now));
      return;
    }
    const repair = this.store?.epoch === fresh.epoch ? "baseline" : undefined;
    if (!repair) this.freshness = {};
    this.store = fresh;
    this.#chain = frame.commit;
    this.#wantsBaseline = false;
    this.stats.baselines++;
    this.#arrive(frame, true);
    this.#finish(repair, now);
  }

  #startStream(
    fresh: Store | undefined,
    frame: ReceivedFrame,
    ranges: SlotRange[],
    now: number,
  ): void {
    this.#stream = { fresh, frames: [], begin: frame.commit, latest: frame.commit };
    this.#fetch(ranges, frame.commit, frame, now);
  }

  #onRanges(stream: RangeTransfer, request: Request, frame: ReceivedFrame, now: number): void {
    if (stream.fresh) stream.fresh.apply(frame);
    else stream.frames.push(frame);
    if (frame.commit > stream.latest) stream.latest = frame.commit;
    this.#fetch(remainder(request.ranges, frame.ranges), stream.begin, frame, now);
  }

  #onClose({ fresh, frames }: RangeTransfer, frame: ReceivedFrame, now: number): void {
    const store = fresh ?? this.store;
    if (!store) return;
    if (frame.kind === FrameKind.Digests) {
      if (frames.length > 0) this.requestBaseline(now);
      else this.#startStream(fresh, frame, store.rangesThatDiffer(frame), now);
      return;
    }
    for (const part of [...frames, frame]) store.apply(part);
    if (fresh) {
      this.#swapIn(fresh, frame, now);
      return;
    }
    this.#stream = undefined;
    this.#chain = frame.commit;
    this.#arrive(frame, store.digest() === frame.digest);
    if (!this.exact) this.requestBaseline(this.#diverged(now));
    this.#finish(this.exact ? "ranges" : undefined, now);
  }
}
