// Which slot of a topic's storage a mirror takes. Each tab or process is a client of its own, with
// its own slot, and a slot outlives it for the next one to go on with.
import { random64 } from "../base/bytes.js";
import type { StoredState } from "./records.js";
import type { Slot, Storage } from "./storage.js";

/** A slot serves only its own kind of mirror. A client id names the slot of a given token. */
export type SlotKind = "reader" | "writer" | bigint;

export interface OwnSlot {
  slot: Slot;
  state: StoredState | undefined;
  /** The slot had no state, so this one is another slot's. */
  borrowed: boolean;
}

/** Takes the free slot that was last used, preferring one with pending writes; or a new one. */
export async function takeOwnSlot(storage: Storage, kind: SlotKind): Promise<OwnSlot> {
  const newestFirst = [...(await storage.heads())].sort(([, a], [, b]) => b.usedAt - a.usedAt);
  const candidates =
    typeof kind === "bigint"
      ? [`client-${kind}`]
      : [...newestFirst]
          .sort(([, a], [, b]) => Math.sign(b.pending) - Math.sign(a.pending))
          .map(([name]) => name)
          .filter((name) => name.startsWith(`${kind}-`))
          .concat(`${kind}-${random64()}`);
  for (const name of candidates) {
    const slot = await storage.take(name);
    if (!slot) continue;
    for (const source of [name, ...newestFirst.map(([other]) => other)]) {
      // A state that cannot be read is only fetched again.
      const state = await storage.readState(source).catch(() => undefined);
      if (state) return { slot, state: state as StoredState, borrowed: source !== name };
    }
    return { slot, state: undefined, borrowed: false };
  }
  throw new Error("another mirror with the same token is using it");
}

/** Takes each slot whose writer has gone and left writes pending, but for those named. */
export async function* takeAbandonedSlots(
  storage: Storage,
  except: ReadonlySet<string>,
): AsyncGenerator<[string, Slot]> {
  for (const [name, head] of await storage.heads()) {
    if (head.pending === 0 || !name.startsWith("writer-") || except.has(name)) continue;
    const slot = await storage.take(name);
    if (slot) yield [name, slot];
  }
}
