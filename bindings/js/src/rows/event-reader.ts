// A mirror's events: which of those in its state are new to it, and how many it has missed.
// docs/reference/protocol-events.md has the rules. Our own times are in milliseconds.
import { Listeners } from "../base/listeners.js";
import { allPublic, inView } from "../state/cells.js";
import {
  decodeEvent,
  eventsOf,
  findEventBatches,
  parseBatch,
  startOfEpoch,
  type EventBatch,
  type PackedEvent,
} from "../state/event-batch.js";
import { Journal } from "../state/journal.js";
import type { Row } from "../state/row.js";
import type { Store } from "../state/store.js";
import type { Table } from "../state/table.js";
import type { EventInfo } from "./event-info.js";

/** What it needs to know of its mirror, at a verified state. */
export interface EventSubscriber {
  store: Store;
  /** Of the store's commit, in microseconds since 1970. */
  commitTime: bigint;
  now: number;
  /** The publisher's time since 1970, less our time. */
  publisherAhead: number | undefined;
  wishedView: readonly bigint[] | undefined;
  client: bigint | undefined;
  opener: bigint;
  /** An earlier mirror may have had the same opener. */
  openerIsStored: boolean;
}

/** How far the mirror has got in the series of one epoch and cell. */
interface Progress {
  cell: bigint;
  series: bigint;
  next: bigint;
  /** A count of states: in that one, its next batch may be from before the mirror joined. */
  joiningIn: number;
}

/** How far off the estimate of the publisher's clock is taken to be, at most. */
const clockDoubt = 100;
/** Progress is kept for this many series beyond those in the state: a former epoch may come back. */
const spareProgress = 4096;
const everyPublicCell: ReadonlySet<bigint> = new Set([allPublic]);

const keyOf = ({ epoch, cell }: EventBatch) => (epoch << 64n) | cell;
const micros = (milliseconds: number) => BigInt(Math.floor(1000 * milliseconds));
const larger = (a: bigint, b: bigint) => (a > b ? a : b);

/** The commit that the mirror holds was made before now, whatever the estimate says. */
function publisherNow({ commitTime, now, publisherAhead }: EventSubscriber, doubt = 0): bigint {
  if (publisherAhead === undefined) return commitTime;
  return larger(commitTime, micros(now + publisherAhead - doubt));
}

export class EventReader {
  readonly missedListeners = new Listeners<[number]>();
  missed = 0;
  /** The source has said that it has no state. */
  wasAbsent = false;

  readonly #listeners = new Map<string, Listeners<[Row, EventInfo]>>();
  readonly #progress = new Map<bigint, Progress>();
  #progressLimit = 0;
  #store: Store | undefined;
  #table: Table | undefined;
  /** Verified ones, counting the present one. */
  #states = 0;
  /** Of the last of those before it. */
  #epoch = 0n;
  /** The cells whose events it is owed. Undefined stands for all. */
  #followed: ReadonlySet<bigint> | undefined;

  constructor(private readonly subscribedAt: number) {}

  listen(typeName: string, listener: (row: Row, info: EventInfo) => void): () => void {
    const listeners = this.#listeners.get(typeName) ?? new Listeners();
    this.#listeners.set(typeName, listeners);
    return listeners.add(listener);
  }

  /** Tells listeners what is new. Call it when the store has changed, and is verified. */
  announce(subscriber: EventSubscriber): void {
    const { store } = subscriber;
    this.#states++;
    const due: (PackedEvent & { info: EventInfo })[] = [];
    const earlierMissed = this.missed;
    for (const batch of this.#takeChangedBatches(store)) {
      if (!this.#advance(batch, subscriber)) continue;
      const { cell, commit, tick, time } = batch;
      const age = Number(publisherNow(subscriber) - time) / 1000;
      this.missed += batch.count;
      for (const event of eventsOf(batch)) {
        const lifetime = event.lifetime || undefined;
        if (age > (lifetime ?? Infinity) || event.collection >= store.types.length) continue;
        due.push({ ...event, info: { cell, commit, tick, time, lifetime } });
        this.missed--;
      }
    }
    this.#epoch = store.epoch;
    this.#followView(subscriber);
    if (this.#progress.size > this.#progressLimit + spareProgress) this.#forgetEndedSeries(store);

    if (this.missed !== earlierMissed) this.missedListeners.notify(this.missed - earlierMissed);
    due.sort((a, b) => Number(a.info.commit - b.info.commit) || a.place - b.place);
    for (const { collection, fields, info } of due) {
      const type = store.types[collection];
      const listeners = this.#listeners.get(type.name);
      if (!listeners?.any) continue;
      const row = decodeEvent(type, fields, info.cell);
      if (row) {
        listeners.notify(row, info);
      } else {
        this.missed++;
        this.missedListeners.notify(1);
      }
    }
  }

  #takeChangedBatches(store: Store): EventBatch[] {
    const replaced = store !== this.#store;
    this.#store = store;
    if (replaced) this.#table = findEventBatches(store);
    const table = this.#table;
    if (!table) return [];
    const journal = (table.journal ??= new Journal());
    const rows = replaced
      ? [...table]
      : journal.entries.flatMap(({ slot }) => table.row(slot) ?? []);
    journal.clear();
    return rows
      .flatMap((row) => parseBatch(row, store.epoch) ?? [])
      .sort((a, b) => Number(a.commit - b.commit));
  }

  /** Moves past a batch. False if its events are not for this mirror, or not any more. */
  #advance(batch: EventBatch, subscriber: EventSubscriber): boolean {
    const { epoch, cell, series, first } = batch;
    const end = first + BigInt(batch.count);
    const known = this.#progress.get(keyOf(batch));
    if (known && series < known.series) return false;
    const progress = known?.series === series ? known : { cell, series, next: 0n, joiningIn: 0 };
    this.#progress.set(keyOf(batch), progress);

    const inherited = epoch !== subscriber.store.epoch;
    const gained = this.#followed !== undefined && !inView(this.#followed, cell);
    // The series may have begun before the mirror joined, or before it had the cell.
    if (gained || (!known && (this.#states === 1 || (!inherited && epoch !== this.#epoch))))
      progress.joiningIn = this.#states;
    if (progress.joiningIn === this.#states) {
      const joined = gained || inherited ? undefined : this.#joinedAt(subscriber);
      const since = (time: bigint) => joined !== undefined && time >= joined;
      if (!since(batch.time) && !this.#isAddressed(batch, subscriber)) {
        progress.next = larger(progress.next, end);
        return false;
      }
      if (!since(startOfEpoch(epoch) + 1000n * series))
        progress.next = larger(progress.next, first);
      progress.joiningIn = 0;
    }
    if (first < progress.next) return false;
    this.missed += Number(first - progress.next);
    progress.next = end;
    return true;
  }

  /** An authority can emit to a client as it joins, before the client has any state. */
  #isAddressed({ cell, opener, time }: EventBatch, subscriber: EventSubscriber): boolean {
    const { client, now, openerIsStored } = subscriber;
    return (
      client !== undefined &&
      cell === ((3n << 62n) | client) &&
      BigInt(opener) === BigInt.asUintN(32, subscriber.opener) &&
      (!openerIsStored || time >= publisherNow(subscriber) - micros(now - this.subscribedAt))
    );
  }

  /** From when it takes the events of a series that it has not followed, on the publisher's clock. */
  #joinedAt(subscriber: EventSubscriber): bigint | undefined {
    const waited = subscriber.now - this.subscribedAt;
    // A mirror that was there before this epoch's state leaves out only what is surely older than
    // it. A thousandth allows for clocks that run at different rates.
    const atMost = micros(1.001 * waited + 1);
    if (this.#states > 1) return subscriber.commitTime - atMost;
    if (this.wasAbsent) return publisherNow(subscriber, clockDoubt) - atMost;
    // Any other takes only what is surely newer.
    if (subscriber.publisherAhead === undefined) return undefined;
    return publisherNow(subscriber) + micros(Math.max(waited / 2, clockDoubt) - waited);
  }

  /** A relay may lack a cell for a while. As long as the mirror wishes for it, it keeps its place. */
  #followView({ store: { view, assignsViews }, wishedView }: EventSubscriber): void {
    const hadCellZero = this.#followed !== undefined && inView(this.#followed, 0n);
    const followed = this.#followed ?? everyPublicCell;
    this.#followed = this.#table && view;
    if (!this.#followed || followed === view || this.#states === 1) return;
    const held = this.#followed;
    if (assignsViews) {
      // A client that returns to the lobby may have no assigned view at first.
      if (hadCellZero && !inView(held, 0n)) this.#followed = new Set([...held, 0n]);
      return;
    }
    const wished = wishedView ? new Set(wishedView) : everyPublicCell;
    const lacking = [...wished, ...followed].filter(
      (cell) => inView(wished, cell) && inView(followed, cell) && !inView(held, cell),
    );
    if (lacking.length > 0) this.#followed = new Set([...held, ...lacking]);
  }

  #forgetEndedSeries({ epoch, view = everyPublicCell }: Store): void {
    const batches = [...(this.#table ?? [])].flatMap((row) => parseBatch(row, epoch) ?? []);
    const present = new Set(batches.map(keyOf));
    for (const [key, { cell }] of this.#progress) {
      const lacking = this.#followed && inView(this.#followed, cell) && !inView(view, cell);
      if (!lacking && !present.has(key)) this.#progress.delete(key);
    }
    this.#progressLimit = 2 * this.#progress.size;
  }
}
