// A mirror's shared maps: their events, and which lazy values it holds.
import { sameBytes } from "../base/bytes.js";
import type { Changes } from "../rows/collection-set.js";
import { Listeners } from "../base/listeners.js";
import type { RowChange, CollectionReader } from "../rows/collection-reader.js";
import type { MirrorCore } from "./mirror-core.js";
import { MapBlob, MapEntry, MapInfo, MapRemoval, MapWrite } from "../schema/builtin_mirrorbus.js";
import type { EntityType, Key } from "../schema/entity-type.js";
import { ascending, lazyCell } from "../state/cells.js";
import type { Row } from "../state/row.js";
import { pack, tryUnpack, type MapValue } from "../writes/packed-value.js";
import {
  hashText,
  isLazy,
  keyOf,
  mapMutators,
  mapOf,
  predictedSerial,
  valueIn,
} from "../maps/map-mutators.js";
import type { MapChange } from "../maps/map-change.js";

const maxLazyValues = 4096;
const valueFields = MapEntry.type.fields.filter(
  ({ name }) => name !== "writer" && name !== "serial",
);

type MapEvent = MapChange & { serial: bigint };

function same(a: MapValue | undefined, b: MapValue | undefined): boolean {
  try {
    return a !== undefined && b !== undefined && sameBytes(pack(a), pack(b));
  } catch {
    return false; // JSON that JavaScript will not parse.
  }
}

export class MirrorMaps {
  readonly listeners = new Listeners<[MapChange]>();
  /** Maps whose lazy values are fetched when they change. */
  readonly followed = new Set<string>();
  followsAll = false;
  readonly #entries: CollectionReader;
  readonly #blobs: CollectionReader;
  /** By path, the cell of each lazy value that it holds or wants. The last was read last. */
  readonly #wanted = new Map<string, bigint>();
  /** By path, the events that wait for a lazy value. */
  readonly #waiting = new Map<string, MapEvent>();

  constructor(readonly subscription: MirrorCore) {
    const { contents, events } = subscription;
    for (const [name, mutator] of Object.entries(mapMutators))
      subscription.writes.predictor.add(name, MapWrite, mutator);
    for (const type of [MapInfo, MapRemoval]) contents.of(type);
    (this.#entries = contents.of(MapEntry)).watch();
    (this.#blobs = contents.of(MapBlob)).watch();
    events.changes.add(this.#onChanges.bind(this));
  }

  find<T, K extends Key>(type: EntityType<T, K>, key: K): T | undefined {
    const shown = this.subscription.contents.of(type);
    return shown.valueOf(shown.find(key)) as T | undefined;
  }

  scan(prefix: string): MapEntry[] {
    return this.#entries.scan({ prefix }).map((row) => this.#entries.valueOf(row) as MapEntry);
  }

  /** Asks for the value, if it is lazy. */
  read(path: string): MapValue | undefined {
    const entry = this.find(MapEntry, path);
    if (entry && isLazy(entry)) this.want(path, entry.integer);
    return valueIn(entry, this.find(MapBlob, path));
  }

  want(path: string, hash: bigint): void {
    const changed = this.#wanted.get(path) !== lazyCell(hash);
    this.followed.add(mapOf(path));
    this.#wanted.delete(path);
    this.#wanted.set(path, lazyCell(hash));
    for (const oldest of this.#wanted.keys()) {
      if (this.#wanted.size <= maxLazyValues) break;
      const event = this.#waiting.get(oldest);
      this.#forget(oldest);
      if (event) queueMicrotask(this.#notify.bind(this, event));
    }
    if (changed) this.#sendView();
  }

  #forget(path: string): void {
    this.#waiting.delete(path);
    if (this.#wanted.delete(path)) this.#sendView();
  }

  #sendView(): void {
    this.subscription.setLazyCells(() => this.#wanted.values());
  }

  #notify({ kind, map, key, before, after, client }: MapEvent): void {
    this.listeners.notify({ kind, map, key, before, after, client });
  }

  #onChanges(changes: Changes): void {
    const blobs = byKey(changes.get(this.#blobs));
    const events: MapEvent[] = [];
    for (const [path, change] of byKey(changes.get(this.#entries))) {
      const { before, after } = change;
      if (before && after && valueFields.every((field) => before.sameField(after, field))) continue;
      const event = this.#eventOf(
        path,
        change,
        blobs.has(path) ? blobs.get(path)?.before : this.#blobs.find(path),
      );
      blobs.delete(path);
      if (event) events.push(event);
    }
    for (const [path, { before, after }] of blobs) {
      const entry = this.find(MapEntry, path);
      if (before || !after || !entry) continue;
      const arrival = {
        kind: "updated",
        map: mapOf(path),
        key: keyOf(path),
        before: undefined,
        client: entry.writer ?? undefined,
        serial: entry.serial,
      } as const;
      events.push({
        ...(this.#waiting.get(path) ?? arrival),
        after: tryUnpack((this.#blobs.valueOf(after) as MapBlob).value),
      });
      this.#waiting.delete(path);
    }
    for (const event of events.sort((a, b) => ascending(a.serial, b.serial))) this.#notify(event);
  }

  #eventOf(path: string, change: RowChange, oldBlob: Row | undefined): MapEvent | undefined {
    const map = mapOf(path);
    const entry = this.#entries.valueOf(change.after) as MapEntry | undefined;
    const removal = entry
      ? undefined
      : (this.find(MapRemoval, hashText(path)) ?? this.find(MapRemoval, hashText(map)));
    // When a predicted insert is taken back, an earlier removal of the key is not the cause.
    const revertsInsert =
      change.before?.predictedId !== undefined && removal?.serial !== predictedSerial;
    const cause = entry ?? (revertsInsert ? undefined : removal);
    const old = valueIn(
      this.#entries.valueOf(change.before) as MapEntry | undefined,
      this.#blobs.valueOf(oldBlob) as MapBlob | undefined,
    );
    const event: MapEvent = {
      kind: !entry ? "removed" : change.before ? "updated" : "added",
      map,
      key: keyOf(path),
      before: this.#waiting.get(path)?.before ?? old,
      after: valueIn(entry, this.find(MapBlob, path)),
      client: cause?.writer ?? undefined,
      serial: cause?.serial ?? 0n,
    };
    this.#waiting.delete(path);
    if (!entry || !isLazy(entry)) {
      this.#forget(path);
    } else if (
      this.#wanted.has(path) ||
      (change.before && (this.followsAll || this.followed.has(map)))
    ) {
      this.want(path, entry.integer);
      if (change.before && event.after === undefined) {
        this.#waiting.set(path, event);
        return undefined;
      }
    }
    return same(event.before, event.after) ? undefined : event;
  }
}

/** A key that was removed and added again within a frame has only changed. */
function byKey(changes: RowChange[] = []): Map<string, RowChange> {
  const merged = new Map<string, RowChange>();
  for (const { before, after } of changes) {
    const path = (before ?? after)?.key as string;
    merged.set(path, {
      before: before ?? merged.get(path)?.before,
      after: after ?? merged.get(path)?.after,
    });
  }
  return merged;
}
