// A browser's storage: IndexedDB holds the slots, and a Web Lock marks each one that is in use.
import { openDB, type IDBPDatabase } from "idb";
import type { SlotHead, StoredWrite } from "./records.js";
import { applyChanges } from "./storage.js";
import type { EntryChanges, Slot, SlotLog, Storage } from "./storage.js";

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

/**
 * A database that is opened again after any failure. A browser closes its connections when a site's
 * data is cleared, or when its storage process ends.
 */
class Database {
  #connection: Promise<IDBPDatabase> | undefined;

  constructor(readonly name: string) {}

  async use<T>(work: (connection: IDBPDatabase) => Promise<T>): Promise<T> {
    const connection = (this.#connection ??= openDB(this.name, 1, {
      upgrade(fresh) {
        for (const store of ["heads", "entries", "states"]) fresh.createObjectStore(store);
      },
      terminated: this.close.bind(this),
    }));
    try {
      return await work(await connection);
    } catch (error) {
      if (connection === this.#connection) this.close();
      throw error;
    }
  }

  close(): void {
    this.#connection?.then(
      (connection) => {
        connection.close();
      },
      () => undefined,
    );
    this.#connection = undefined;
  }
}

const begin = (connection: IDBPDatabase, ...stores: string[]) =>
  connection.transaction(stores, "readwrite", { durability: "strict" });

class DatabaseSlot implements Slot {
  readonly #saved: Map<number, StoredWrite>;

  /** `savedBy` is the connection that has seen every entry. Another may find the database empty. */
  constructor(
    readonly log: SlotLog,
    private readonly database: Database,
    private readonly key: string[],
    private savedBy: IDBPDatabase,
    private readonly unlock: () => Promise<unknown>,
  ) {
    this.#saved = new Map(log.entries);
  }

  async saveLog(head: SlotHead, changes: EntryChanges): Promise<void> {
    await this.database.use(async (connection) => {
      const due = connection === this.savedBy ? changes : new Map([...this.#saved, ...changes]);
      const tx = begin(connection, "heads", "entries");
      const store = tx.objectStore("entries");
      await Promise.all([
        tx.done,
        tx.objectStore("heads").put(head, this.key),
        ...Array.from(due, ([number, entry]) =>
          entry ? store.put(entry, [...this.key, number]) : store.delete([...this.key, number]),
        ),
      ]);
      this.savedBy = connection;
    });
    applyChanges(this.#saved, changes);
  }

  async saveState(state: unknown): Promise<void> {
    await this.database.use((connection) => {
      const tx = begin(connection, "states");
      return Promise.all([tx.done, tx.objectStore("states").put(state, this.key)]);
    });
  }

  async release(): Promise<void> {
    await this.unlock();
  }
}

export async function openStorage(name: string, topic: string): Promise<Storage> {
  if (!("locks" in navigator))
    throw new Error("it needs Web Locks, which only a page from https:// or localhost has");
  const database = new Database(`mirrorbus:${name}`);
  await database.use(() => Promise.resolve());
  return {
    heads: () => database.use((connection) => readAll(connection, "heads", under(topic))),
    async take(slot) {
      const key = [topic, slot];
      const unlock = await tryLock(JSON.stringify([database.name, ...key]));
      if (!unlock) return undefined;
      try {
        return await database.use(async (connection) => {
          const head = (await connection.get("heads", key)) as SlotHead | undefined;
          const entries = await readAll<number, StoredWrite>(connection, "entries", under(...key));
          return new DatabaseSlot({ head, entries }, database, key, connection, unlock);
        });
      } catch (error) {
        await unlock();
        throw error;
      }
    },
    readState: (slot) => database.use((connection) => connection.get("states", [topic, slot])),
    close: database.close.bind(database),
  };
}
