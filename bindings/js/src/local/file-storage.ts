// Node's storage: a folder for each topic, with SLOT.OWNER.log and SLOT.state for each slot.
// Node has no file locks. So an owner shows that it lives by listening on a local socket, and a dead
// owner's slot is taken by renaming its log, which only one contender can do.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { access, mkdir, readdir, rename, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import type { Server } from "node:net";
import { join, resolve } from "node:path";
import process from "node:process";
import { appendRecord, readRecords, replaceRecords } from "./record-file.js";
import { applyChanges } from "./storage.js";
import type { Slot, SlotLog, Storage } from "./storage.js";

/** A log is written afresh once it has grown by this much, and to twice its size. */
const rewriteBytes = 256 << 10;

type SlotChange<Head, Entry> = [Head | undefined, ReadonlyMap<number, Entry | undefined>];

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

function apply<Head, Entry>(
  log: SlotLog<Head, Entry>,
  [head, entries]: SlotChange<Head, Entry>,
): void {
  log.head = head;
  applyChanges(log.entries, entries);
}

async function readLog<Head, Entry>(path: string): Promise<SlotLog<Head, Entry>> {
  const log: SlotLog<Head, Entry> = { head: undefined, entries: new Map() };
  for (const change of await readRecords(path)) apply(log, change as SlotChange<Head, Entry>);
  return log;
}

class FileSlot<Head, Entry> implements Slot<Head, Entry> {
  readonly #current: SlotLog<Head, Entry>;
  /** How much more may be appended. It is 0 while the file may end in part of a record. */
  #room = 0;

  constructor(
    readonly log: SlotLog<Head, Entry>,
    private readonly base: string,
    private readonly logPath: string,
    private readonly server: Server,
  ) {
    this.#current = { head: log.head, entries: new Map(log.entries) };
  }

  async saveLog(...change: SlotChange<Head, Entry>): Promise<void> {
    const room = this.#room;
    this.#room = 0;
    apply(this.#current, change);
    if (room > 0) {
      const size = await appendRecord(this.logPath, change);
      await this.#checkOwned();
      this.#room = room - size;
    } else {
      await this.#checkOwned();
      const whole = [this.#current.head, this.#current.entries];
      const size = await replaceRecords(this.logPath, `${this.base}.new`, whole);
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

class FileStorage<Head, Entry> implements Storage<Head, Entry> {
  constructor(private readonly folder: string) {}

  async heads(): Promise<Map<string, Head>> {
    const heads = new Map<string, Head>();
    for (const { slot, path } of await this.#logs()) {
      const log = await readLog<Head, Entry>(path).catch(ifMissing);
      if (log?.head) heads.set(slot, log.head);
    }
    return heads;
  }

  async take(slot: string): Promise<Slot<Head, Entry> | undefined> {
    const former = (await this.#logs()).find((log) => log.slot === slot);
    if (former && (await lives(former.owner))) return undefined;
    const owner = randomBytes(12).toString("hex");
    const base = join(this.folder, slot);
    const path = `${base}.${owner}.log`;
    const server = createServer((socket) => socket.destroy()).unref();
    await once(server.listen({ path: socketOf(owner), exclusive: true }), "listening");
    let taken: Slot<Head, Entry> | undefined;
    try {
      if (former) await rename(former.path, path);
      else if (!(await this.#create(slot, path))) return undefined;
      return (taken = new FileSlot(await readLog<Head, Entry>(path), base, path, server));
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

export async function openStorage<Head, Entry>(
  name: string,
  topic: string,
): Promise<Storage<Head, Entry>> {
  const folder = resolve(name, createHash("sha256").update(topic).digest("hex").slice(0, 32));
  await mkdir(folder, { recursive: true, mode: 0o700 });
  return new FileStorage(folder);
}
