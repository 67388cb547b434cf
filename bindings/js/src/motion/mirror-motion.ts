// Gives a playback each verified state of a mirror. `now` is in milliseconds, as in Freshness.
import type { CollectionReader } from "../rows/collection-reader.js";
import type { AnyEntity } from "../schema/entity-type.js";
import type { Store } from "../state/store.js";
import type { Freshness } from "../sync/freshness.js";
import type { CommitInfo } from "../sync/status.js";
import type { ChosenFields } from "./chosen-fields.js";
import { Playback, type TrackSet } from "./playback.js";

/** A state that is exactly one commit, or one for each tier. */
export interface WholeState {
  store: Store;
  /** Of each tier, from the nearest. */
  commits: readonly CommitInfo[];
  freshness: Freshness;
}

/** Times are cut so that a number holds each exactly. */
const bounded = (micros: number | bigint) =>
  Math.min(Math.max(Math.floor(Number(micros)), 0), 2 ** 52);

const publisherNow = ({ publisherAhead }: Freshness, now: number) =>
  publisherAhead === undefined ? undefined : bounded(1000 * (now + publisherAhead));

interface RecordedCollection {
  reader: CollectionReader;
  set: TrackSet;
  seeded: boolean;
}

export class MirrorMotion {
  readonly playback = new Playback();
  readonly #collections: RecordedCollection[] = [];
  #epoch: bigint | undefined;
  #advancedAt = 0;

  add(reader: CollectionReader, fields: ChosenFields): TrackSet {
    const set = this.playback.add(fields);
    this.#collections.push({ reader, set, seeded: false });
    return set;
  }

  /** The same state may be given again. */
  take({ store, commits, freshness }: WholeState, now: number): void {
    const { playback } = this;
    const tierTimes = commits.map(({ time }) => bounded(time));
    const commit = {
      number: Number(commits[0].number),
      time: tierTimes[0],
      tierTimes,
      tierOf: (cell: bigint) => store.tierOf(cell),
    };
    const restarts = this.#epoch !== store.epoch || commit.time < playback.commit.time;
    this.#epoch = store.epoch;
    if (restarts) playback.restart(commit, Math.floor(1000 * (now - (freshness.asOf ?? now))));
    else playback.begin(commit);
    for (const collection of this.#collections) {
      this.#takeRows(collection, store, restarts || !collection.seeded);
      collection.seeded = true;
    }
    playback.end(publisherNow(freshness, now));
  }

  advance(freshness: Freshness, now: number): void {
    const publisherTime = publisherNow(freshness, now);
    if (publisherTime === undefined) return;
    const micros = Math.floor(1000 * now);
    this.playback.advance(micros - this.#advancedAt, publisherTime);
    this.#advancedAt = micros;
  }

  // An entity's object is replaced when it changes, so no journal is needed.
  #takeRows({ reader, set }: RecordedCollection, store: Store, first: boolean): void {
    const present = new Set<bigint>();
    for (const row of store.tables.find(({ type }) => type.name === reader.name) ?? []) {
      const { id } = row;
      const entity = reader.valueOf(row) as AnyEntity;
      present.add(id);
      if (first) this.playback.seed(set, id, row.cell, entity);
      else if (set.entities.get(id)?.newest !== entity)
        this.playback.put(set, id, row.cell, entity);
    }
    for (const id of set.entities.keys()) if (!present.has(id)) this.playback.remove(set, id);
  }
}
