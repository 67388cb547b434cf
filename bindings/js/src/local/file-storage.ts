// Node's storage: a folder for each topic, with SLOT.OWNER.log and SLOT.state for each slot.
// Node has no file locks. So an owner shows that it lives by listening on a local socket, and a dead
// owner's slot is taken by renaming its log, which only one contender can do.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { access, mkdir, readdir, rename, rm } from "node:fs/promises";
import { connect, createServer, type Server } from "node:net";
import { join, resolve } from "node:path";
import process from "node:process";
import { appendRecord, readRecords, replaceRecords } from "./record-file.js";
import type { SlotHead } from "./records.js";
import { applyChanges } from "./storage.js";
import type { EntryChanges, Slot, SlotLog, Storage } from "./storage.js";

/** A log is written afresh once it has grown by this much, and to twice its size. */
const rewriteBytes = 256 << 10;

type SlotChange = [SlotHead | undefined, EntryChanges];

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code;

function ifMissing(error: unknown): undefined {
  if (codeOf(error) !== "ENOENT") throw error;
}

function socketOf(owner: string): string {
  const place = { linux: "\0", win32: "\\\\.\\pipe\\" }[process.platform as string] ?? "/tmp/";
  return `${place}mirrorbus-${owner}`;
}

async function lives(owner: string): Promise<boolean> {
  const socket = connect(socketOf(owner));
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    return codeOf(error) !== "ECONNREFUSED" && codeOf(error) !== "ENOENT";
  } finally {
    socket.destroy();
  }
}

async function readLog(path: string): Promise<SlotLog> {
  const log: SlotLog = { head: undefined, entries: new Map() };
  for (const [head, entries] of (await readRecords(path)) as SlotChange[]) {
    log.head = head;
    applyChanges(log.entries, entries);
  }
  return log;
}

class FileSlot implements Slot {
  readonly #entries: SlotLog["entries"];
  /** How much more may be appended. It is 0 while the file may end in part of a record. */
  #room = 0;

  constructor(
    readonly log: SlotLog,
    private readonly base: string,
    private readonly logPath: string,
    private readonly server: Server,
  ) {
    this.#entries = new Map(log.entries);
  }

  async saveLog(head: SlotHead, changes: EntryChanges): Promise<void> {
    const room = this.#room;
    this.#room = 0;
    applyChanges(this.#entries, changes);
    if (room > 0) {
      const size = await appendRecord(this.logPath, [head, changes]);
      await this.#checkOwned();
      this.#room = room - size;
    } else {
      await this.#checkOwned();
      const size = await replaceRecords(this.logPath, `${this.base}.new`, [head, this.#entries]);
      this.#room = Math.max(rewriteBytes, size);
    }
  }

  async saveState(state: unknown): Promise<void> {
    await this.#checkOwned();
    await replaceRecords(`${this.base}.state`, `${this.base}.new`, state);
  }

  async release(): Promise<void> {
    await once(this.server.close(), "close");
  }

  /** A process in another container cannot reach the socket, and may have taken the slot. */
  #checkOwned(): Promise<void> {
    return access(this.logPath);
  }
}

class FileStorage implements Storage {
  constructor(private readonly folder: string) {}

  async heads(): Promise<Map<string, SlotHead>> {
    const heads = new Map<string, SlotHead>();
    for (const { slot, path } of await this.#logs()) {
      const log = await readLog(path).catch(ifMissing);
      if (log?.head) heads.set(slot, log.head);
    }
    return heads;
  }

  async take(slot: string): Promise<Slot | undefined> {
    const former = (await this.#logs()).find((log) => log.slot === slot);
    if (former && (await lives(former.owner))) return undefined;
    const owner = randomBytes(12).toString("hex");
    const base = join(this.folder, slot);
    const path = `${base}.${owner}.log`;
    const server = createServer((socket) => socket.destroy()).unref();
    await once(server.listen({ path: socketOf(owner), exclusive: true }), "listening");
    let taken: Slot | undefined;
    try {
      if (former) await rename(former.path, path);
      else if (!(await this.#create(slot, path))) return undefined;
      return (taken = new FileSlot(await readLog(path), base, path, server));
    } catch (error) {
      if (codeOf(error) !== "ENOENT" || !former) throw error;
      return undefined;
    } finally {
      if (!taken) server.close();
    }
  }

  async readState(slot: string): Promise<unknown> {
    return (await readRecords(join(this.folder, `${slot}.state`)).catch(ifMissing))?.at(0);
  }

  close(): void {
    // No file stays open between calls.
  }

  /** False if another process has created the slot too. */
  async #create(slot: string, path: string): Promise<boolean> {
    await replaceRecords(path, `${path}.new`, [undefined, new Map()]);
    const alone = (await this.#logs()).every((log) => log.slot !== slot || log.path === path);
    if (!alone) await rm(path);
    return alone;
  }

  async #logs(): Promise<{ slot: string; owner: string; path: string }[]> {
    return (await readdir(this.folder)).flatMap((name) => {
      const parts = /^([\w-]+)\.([0-9a-f]{24})\.log$/.exec(name);
      return parts ? { slot: parts[1], owner: parts[2], path: join(this.folder, name) } : [];
    });
  }
}

export async function openStorage(name: string, topic: string): Promise<Storage> {
  const folder = resolve(name, createHash("sha256").update(topic).digest("hex").slice(0, 32));
  await mkdir(folder, { recursive: true, mode: 0o700 });
  return new FileStorage(folder);
}
