import { checkName, toUtf8 } from "../base/bytes.js";
import { until, type WaitOptions } from "../base/listeners.js";
import { invalid } from "../base/errors.js";
import { forwardFromProxies, Handle } from "../base/handle.js";
import { MapBlob, MapEntry, MapInfo, MapWrite } from "../schema/builtin_mirrorbus.js";
import { toCell } from "../state/cells.js";
import type { Outcome } from "../writes/outcome.js";
import { pack, type MapValue } from "../writes/packed-value.js";
import type { WriteOptions } from "../writes/logged-write.js";
import { keyOf, lazyHash, separator, valueIn, type mapMutators } from "../maps/map-mutators.js";
import type { MapChange } from "../maps/map-change.js";
import type { MirrorMaps } from "./mirror-maps.js";

export interface MapOptions {
  /** Only this cell's viewers get the map. Its first write fixes that. */
  cell?: bigint | number;
  /** Values written through this handle stay on the broker until a mirror wants them. */
  lazy?: boolean;
}

/** Each write is a mutation: it shows at once, and its promise gives the authority's decision. */
export class SharedMap extends Handle implements Iterable<[string, MapValue | undefined]> {
  static {
    forwardFromProxies(this, "SharedMap");
  }

  readonly name: string;
  readonly #maps: MirrorMaps;
  readonly #cell: bigint | null;
  readonly #lazy: boolean;
  #writeOptions: WriteOptions = {};

  /** @internal */
  constructor(maps: MirrorMaps, name: string, { cell, lazy = false }: MapOptions) {
    super();
    checkName("a map's name", name);
    this.name = name;
    this.#maps = maps;
    this.#cell = cell === undefined ? null : toCell(cell);
    this.#lazy = lazy;
    if (lazy) maps.followed.add(name);
  }

  /** A handle of the same map, whose writes have this deadline or `latest` key. */
  with(options: WriteOptions): SharedMap {
    const cell = this.#cell ?? undefined;
    const map = new SharedMap(this.#maps, this.name, { cell, lazy: this.#lazy });
    map.#writeOptions = { ...options };
    return map;
  }

  get size(): number {
    return Number(this.#maps.find(MapInfo, this.name)?.size ?? 0);
  }

  has(key: string): boolean {
    return this.#maps.find(MapEntry, this.#path(key)) !== undefined;
  }

  /** For a lazy value that is not here yet, it gives nothing and asks for it. */
  get(key: string): MapValue | undefined {
    return this.#maps.read(this.#path(key));
  }

  /** Waits for a verified state and, if the value is lazy, for the value. */
  async fetch(key: string, options: WaitOptions = {}): Promise<MapValue | undefined> {
    const { subscription } = this.#maps;
    await until(
      subscription.events.news,
      () => {
        if (subscription.failure) throw subscription.failure;
        if (this.get(key) !== undefined) return true;
        if (subscription.state === "paused" && subscription.error) throw subscription.error;
        return subscription.state === "verified" && !this.has(key);
      },
      options,
      () => `the value of ${key} has not arrived`,
    );
    return this.get(key);
  }

  /** In order of key. It asks for no lazy value. */
  *[Symbol.iterator](): Iterator<[string, MapValue | undefined]> {
    for (const entry of this.#maps.scan(this.#path("")))
      yield [keyOf(entry.path), valueIn(entry, this.#maps.find(MapBlob, entry.path))];
  }

  set(key: string, value: MapValue): Promise<Outcome> {
    return this.#write("mb.set", key, pack(value));
  }

  delete(key: string): Promise<Outcome> {
    return this.#write("mb.set", key, null);
  }

  clear(): Promise<Outcome> {
    return this.#write("mb.clear", "", null);
  }

  /** The result is the sum, which is a `bigint` if both numbers are. */
  increment(key: string, step: bigint | number = 1n): Promise<Outcome> {
    if (typeof step !== "bigint" && !Number.isFinite(step))
      throw invalid("a step is a finite number");
    return this.#write("mb.increment", key, pack(step));
  }

  /** Rejected with `Aborted` unless the key holds `expected`. `undefined` stands for no value. */
  compareAndSet(
    key: string,
    expected: MapValue | undefined,
    value: MapValue | undefined,
  ): Promise<Outcome> {
    return this.#write(
      "mb.swap",
      key,
      value === undefined ? null : pack(value),
      expected === undefined ? null : pack(expected),
    );
  }

  /** A pattern must match the whole key, and its `.` matches a newline too. Returns the function that stops it. */
  onChange(listener: (change: MapChange) => void, pattern?: RegExp): () => void {
    const whole =
      pattern && new RegExp(`^(?:${pattern.source})$`, `${pattern.flags.replace(/[gyms]/g, "")}s`);
    this.#maps.followed.add(this.name);
    return this.#maps.listeners.add((change) => {
      if (change.map === this.name && (whole?.test(change.key) ?? true)) listener(change);
    });
  }

  #path(key: string): string {
    if (typeof key !== "string" || toUtf8(key).length > 1024 || /\p{Surrogate}/u.test(key)) {
      throw invalid("a key is well-formed text of at most 1,024 bytes");
    }
    return this.name + separator + key;
  }

  #write(
    name: keyof typeof mapMutators,
    key: string,
    value: Uint8Array | null,
    expected: Uint8Array | null = null,
  ): Promise<Outcome> {
    const path = this.#path(key);
    const lazy = this.#lazy && value !== null && name !== "mb.increment";
    const args = { path, value, expected, cell: this.#cell, lazy };
    const outcome = this.#maps.subscription.write(name, MapWrite, args, this.#writeOptions);
    // The view goes out before the write, so the value is still here when that is confirmed.
    if (lazy) this.#maps.want(path, lazyHash(path, value));
    return outcome;
  }
}
