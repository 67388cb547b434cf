// A browser's storage: IndexedDB holds the slots, and a Web Lock marks each one that is in use.
import { openDB } from "idb";
import type { IDBPDatabase } from "idb";
import type { Slot, SlotLog, Storage } from "./storage.js";

/** Resolves to the function that frees the lock, or to nothing if another has it. */
function tryLock(name: string): Promise<(() => Promise<unknown>) | undefined> {
  return new Promise((resolve, reject) => {
    const freed: Promise<unknown> = navigator.locks
      .request(name, { ifAvailable: true }, async (lock) => {
        if (!lock) return;
        await new Promise<void>((free) => {
          resolve(() => {
            free();
            return freed;
          });
        });
      })
      .then(() => {
        resolve(undefined);
      }, reject);
  });
}

/** The keys that start with these parts. An array sorts after every string and number. */
const under = (...parts: string[]) => IDBKeyRange.bound(parts, [...parts, []]);

async function readAll<Key, Value>(
  database: IDBPDatabase,
  store: string,
  range: IDBKeyRange,
): Promise<Map<Key, Value>> {
  const records = database.transaction(store).store;
  const [keys, values] = await Promise.all([records.getAllKeys(range), records.getAll(range)]);
  return new Map(keys.map((key, i) => [(key as Key[]).at(-1) as Key, values[i] as Value]));
}

function slotOf<Head, Entry>(
  database: IDBPDatabase,
  key: string[],
  log: SlotLog<Head, Entry>,
  unlock: () => Promise<unknown>,
): Slot<Head, Entry> {
  const begin = (...stores: string[]) =>
    database.transaction(stores, "readwrite", { durability: "strict" });
  return {
    log,
    async saveLog(head, entries) {
      const tx = begin("heads", "entries");
      const store = tx.objectStore("entries");
      await Promise.all([
        tx.done,
        tx.objectStore("heads").put(head, key),
        ...Array.from(entries, ([number, entry]) =>
          entry ? store.put(entry, [...key, number]) : store.delete([...key, number]),
        ),
      ]);
    },
    async saveState(state) {
      const tx = begin("states");
      await Promise.all([tx.done, tx.objectStore("states").put(state, key)]);
    },
    async release() {
      await unlock();
    },
  };
}

export async function openStorage<Head, Entry>(
  name: string,
  topic: string,
): Promise<Storage<Head, Entry>> {
  if (!("locks" in navigator))
    throw new Error("it needs Web Locks, which only a page from https:// or localhost has");
  const database: IDBPDatabase = await openDB(`mirrorbus:${name}`, 1, {
    upgrade(fresh) {
      for (const store of ["heads", "entries", "states"]) fresh.createObjectStore(store);
    },
  });
  return {
    heads: () => readAll(database, "heads", under(topic)),
    async take(slot) {
      const key = [topic, slot];
      const unlock = await tryLock(JSON.stringify([database.name, ...key]));
      if (!unlock) return undefined;
      try {
        const head = (await database.get("heads", key)) as Head | undefined;
        const entries = await readAll<number, Entry>(database, "entries", under(...key));
        return slotOf(database, key, { head, entries }, unlock);
      } catch (error) {
        await unlock();
        throw error;
      }
    },
    readState: (slot) => database.get("states", [topic, slot]),
    close() {
      database.close();
    },
  };
}
