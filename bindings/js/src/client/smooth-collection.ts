import { forwardFromProxies, Handle } from "../base/handle.js";
import type { Playback, TrackedEntity, TrackSet } from "../motion/playback.js";
import type { AnyEntity, EntityRef } from "../schema/entity-type.js";
import { changedCopy } from "../state/entity-identity.js";

/**
 * The entities that existed at the mirror's moment. Each is a new plain object, whose chosen fields
 * are as of that moment, and whose others are the newest.
 */
export class SmoothCollection<T = AnyEntity> extends Handle implements Iterable<T> {
  static {
    forwardFromProxies(this, "SmoothCollection");
  }

  readonly #playback: Playback;
  readonly #set: TrackSet;

  /** @internal */
  constructor(playback: Playback, set: TrackSet) {
    super();
    this.#playback = playback;
    this.#set = set;
  }

  find(id: EntityRef<T>): T | undefined {
    const entity = this.#set.entities.get(id);
    return entity && this.#shown(entity);
  }

  [Symbol.iterator](): Iterator<T> {
    const all = Array.from(this.#set.entities.values(), (entity) => this.#shown(entity));
    return all.filter((entity) => entity !== undefined).values();
  }

  /** An entity's own moment, which in a slower tier is further back than the mirror's. */
  momentOf(id: EntityRef<T>): bigint | undefined {
    const entity = this.#set.entities.get(id);
    return entity && BigInt(this.#playback.momentOf(entity) ?? this.#playback.commit.time);
  }

  /** Past values that went early, because one entity had 4,096 of them. */
  get samplesDropped(): number {
    return this.#set.samplesDropped;
  }

  #shown(entity: TrackedEntity): T | undefined {
    const chosen = this.#playback.read(this.#set, entity);
    return chosen && (changedCopy(entity.newest, chosen) as T);
  }
}
