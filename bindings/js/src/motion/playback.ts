// The recent past of a topic's chosen fields, and the moment of it that is shown. It has no clock
// and no store. docs/reference/motion.md has the rules.
import type { AnyEntity } from "../schema/entity-type.js";
import type { ChosenFields } from "./chosen-fields.js";
import { second, Timeline } from "./timeline.js";
import { longAgo, Track } from "./track.js";

/** How much of the past is kept if the moment is not advanced. */
const history = 5 * second;

export interface PlaybackCommit {
  number: number;
  time: number;
  /** The time of the commit at which each tier is held. A view with no tiers has one. */
  tierTimes: readonly number[];
  tierOf: (cell: bigint) => number;
}

export interface TrackedEntity {
  readonly track: Track;
  /** As it is now or, once gone, as it last was. */
  newest: AnyEntity;
  cell: bigint;
  tier: number;
  /** Of its tier's moment, while it eases in from another tier's. */
  ahead: number;
}

/** The tracks of one collection. Only Playback changes them. */
export class TrackSet {
  readonly entities = new Map<bigint, TrackedEntity>();
  /** In order of time. */
  gone: { time: number; id: bigint }[] = [];
  samplesDropped = 0;

  constructor(readonly fields: ChosenFields) {}
}

export class Playback {
  /** By tier. There are none before the first commit. */
  timelines: Timeline[] = [];
  commit: PlaybackCommit = { number: 0, time: 0, tierTimes: [0], tierOf: () => 0 };
  readonly #sets: TrackSet[] = [];

  add(fields: ChosenFields): TrackSet {
    const set = new TrackSet(fields);
    this.#sets.push(set);
    return set;
  }

  /** Of the nearest tier. There is none until `advance`. */
  get moment(): number | undefined {
    return this.timelines.at(0)?.moment;
  }

  // ---- Taking a commit: `restart` or `begin`, then its entities, then `end`.

  /** Forgets all entities and measurements. `age` is that of the state. */
  restart(commit: PlaybackCommit, age: number): void {
    for (const set of this.#sets) {
      set.entities.clear();
      set.gone = [];
    }
    this.timelines = [new Timeline(commit.number, commit.time, age)];
    this.begin(commit);
  }

  begin(commit: PlaybackCommit): void {
    this.commit = commit;
    for (const time of commit.tierTimes.slice(this.timelines.length))
      this.timelines.push(this.timelines[0].sibling(time));
  }

  /** For an entity of a first state, which is shown at once. */
  seed(set: TrackSet, id: bigint, cell: bigint, newest: AnyEntity): void {
    this.#track(set, id, cell, newest).track.jump(longAgo, set.fields.copy(newest));
  }

  put(set: TrackSet, id: bigint, cell: bigint, newest: AnyEntity): void {
    const entity = set.entities.get(id) ?? this.#track(set, id, cell, newest);
    entity.cell = cell;
    entity.newest = newest;
    const { number, time } = this.commit;
    const { track, tier } = entity;
    track.change(set.fields, this.timelines[tier], number, time, set.fields.copy(newest));
    set.samplesDropped += track.prune(this.#horizonOf(entity));
  }

  remove(set: TrackSet, id: bigint): void {
    const track = set.entities.get(id)?.track;
    if (!track || track.gone) return;
    track.jump(this.commit.time, undefined);
    set.gone.push({ time: track.lastTime, id });
  }

  /** `now` is the publisher's time of the frame's arrival, if that is known. */
  end(now: number | undefined): void {
    const { number, time, tierTimes } = this.commit;
    for (const [tier, timeline] of this.timelines.entries())
      timeline.onCommit(number, tierTimes.at(tier) ?? time, now);
    for (const set of this.#sets) {
      this.#forgetGone(set);
      if (this.timelines.length > 1) this.#followTiers(set);
    }
  }

  /** `elapsed` is the time since the last call, and `now` the publisher's time. */
  advance(elapsed: number, now: number): void {
    for (const timeline of this.timelines) timeline.advance(elapsed, now);
    if (this.timelines.length <= 1) return;
    const most = Math.floor(elapsed / 4);
    for (const set of this.#sets) {
      for (const entity of set.entities.values()) {
        const { newest, moment = now } = this.timelines[entity.tier];
        entity.ahead -= Math.min(Math.max(entity.ahead, -most), most);
        // One that is ahead waits at its last sample, for its slower tier's next frame.
        const known = Math.max(newest, entity.track.lastTime);
        entity.ahead = Math.min(entity.ahead, Math.max(known - moment, 0));
      }
    }
  }

  momentOf({ tier, ahead }: TrackedEntity): number | undefined {
    const { moment } = this.timelines[tier];
    return moment === undefined ? undefined : moment + ahead;
  }

  /** The chosen fields at the entity's moment or, with none, as they are now. */
  read({ fields }: TrackSet, entity: TrackedEntity): AnyEntity | undefined {
    const moment = this.momentOf(entity);
    const extrapolation = moment === undefined ? 0 : fields.maxExtrapolation;
    const timeline = this.timelines[entity.tier];
    return entity.track.read(fields, timeline, moment ?? this.commit.time, extrapolation);
  }

  #track(set: TrackSet, id: bigint, cell: bigint, newest: AnyEntity): TrackedEntity {
    const entity = { track: new Track(), newest, cell, tier: this.#tierOf(cell), ahead: 0 };
    set.entities.set(id, entity);
    return entity;
  }

  #tierOf(cell: bigint): number {
    return Math.min(this.commit.tierOf(cell), this.commit.tierTimes.length - 1);
  }

  #horizonOf(entity: TrackedEntity): number {
    return Math.max(this.commit.time - history, this.momentOf(entity) ?? longAgo);
  }

  #forgetGone(set: TrackSet): void {
    let count = 0;
    for (const { time, id } of set.gone) {
      const entity = set.entities.get(id);
      // It may have come back since, and left again.
      if (entity?.track.gone && entity.track.lastTime <= time) {
        if (time > this.#horizonOf(entity)) break;
        set.entities.delete(id);
      }
      count++;
    }
    set.gone.splice(0, count);
  }

  /** An entity that changes tier keeps its moment, and `advance` then eases it to the new tier's. */
  #followTiers(set: TrackSet): void {
    for (const entity of set.entities.values()) {
      if (entity.track.gone) continue;
      const shown = this.momentOf(entity);
      entity.tier = this.#tierOf(entity.cell);
      if (shown !== undefined) entity.ahead = shown - (this.timelines[entity.tier].moment ?? shown);
    }
  }
}
