// Turns a log's writes into Inputs notes: what to send, when to probe, and when to send again.
// It has no clock. docs/reference/protocol-writes.md has the rules.
import { noBytes, toUtf8, Writer } from "../base/bytes.js";
import { InputsT } from "../generated/wire.js";
import { NoteBody, type Link } from "../link/link.js";
import type { ClientRecord } from "../schema/builtin_mirrorbus.js";
import { AuthorityClock } from "./authority-clock.js";
import type { InputLog } from "./input-log.js";
import { entriesOf, isCall, maxEntryBytes, timeLeft } from "./logged-write.js";
import type { Instant, LoggedWrite } from "./logged-write.js";

/** What a restart would know. Nothing is sent, and no outcome is acked, ahead of that. */
export interface Durability {
  knowsSent(write: LoggedWrite): boolean;
  /** How far it has settled this log. */
  taken(log: bigint): bigint;
}

interface LogEntry {
  packed: Uint8Array;
  /** On the authority's clock, or 0. */
  deadline: bigint;
}

const maxEntriesInFlight = 1024;
const maxLatestInFlight = 8;
const maxNoteBytes = 32768;
const ackAtOnceBytes = 32768;
// In milliseconds.
const ackDelay = 1000;
const firstProbeWait = 1000;
const lastProbeWait = 8000;

function pack(name: string, mutation: boolean, fields: Uint8Array): Uint8Array {
  const text = toUtf8(name);
  return new Writer()
    .varint(2 * text.length + Number(mutation))
    .add(text)
    .sized(fields)
    .finish();
}

const cancelEntry = (): LogEntry => ({ packed: pack("mb.cancel", true, noBytes), deadline: 0n });

/** A call's stays with its client: reading the authority's clock would hold up later writes. */
const deadlineToSend = (write: LoggedWrite) => (isCall(write) ? undefined : write.deadline);

export class WriteSender {
  /** How many entries the broker has taken, repeats included. */
  entriesDelivered = 0;
  readonly #clock = new AuthorityClock();
  #round = 1;
  /** Writes that gathered while none could go are sent within the broker's limit. */
  #hasBacklog = true;
  /** The writes sent in this round, in order, each with the number of its last entry. */
  readonly #inFlight = new Map<LoggedWrite, bigint>();
  /** By `latest` key, how many of those have it. */
  readonly #latestInFlight = new Map<string, number>();
  readonly #cancelsDue = new Set<LoggedWrite>();
  /** The notes that the broker has yet to take, with the link's numbers. */
  #notes: { number: number; entries: number }[] = [];
  /** When the wait before a probe began; undefined if it begins anew. */
  #waitingSince: number | undefined;
  #probeWait = firstProbeWait;
  #outcomeBytes = 0;
  /** The authority holds the parts of the oldest write up to this entry. */
  #lastPart = 0n;
  #acked = 0n;
  #ackedAt = 0;

  constructor(
    private readonly log: InputLog,
    private readonly channel: number,
    private readonly durability: Durability,
  ) {}

  /** The broker serves the topic anew, and what was sent before may have been dropped. */
  onServing(): void {
    this.#notes = [];
    this.#clock.forget();
    this.#rewind();
  }

  /** After the log has settled with the same record. */
  onRecord(record: ClientRecord | undefined, epoch: bigint, now: number): void {
    this.#outcomeBytes = record?.outcomes?.length ?? 0;
    this.#lastPart = record?.last_part ?? 0n;
    this.#clock.observe(epoch, record?.clock, now);
    if (record?.gap === this.#round) this.#rewind();
  }

  onWithdrawn(write: LoggedWrite): void {
    if (this.#inFlight.has(write)) this.#cancelsDue.add(write);
  }

  onSettled(write: LoggedWrite): void {
    if (!this.#inFlight.delete(write)) return;
    this.#cancelsDue.delete(write);
    this.#countLatest(write, -1);
    this.#restartWait();
  }

  /** Posts what is due, and returns when more may be. */
  work(link: Link, now: Instant): number {
    const { id, taken, held } = this.log.position;
    if (id === undefined) return Infinity;
    const time = now.monotonic;
    const post = (first: bigint, entries: LogEntry[] = [], wantsClock = false) => {
      const number = link.post(NoteBody.Inputs, this.#note(id, first, entries, wantsClock));
      this.#notes.push({ number, entries: entries.length });
      this.#acked = this.durability.taken(id);
      this.#ackedAt = time;
    };
    while (this.#notes.length > 0 && link.hasTaken(this.#notes[0].number)) {
      this.entriesDelivered += this.#notes.shift()?.entries ?? 0;
      this.#waitingSince = undefined;
    }

    for (const write of this.#cancelsDue) post(this.#inFlight.get(write) ?? 0n, [cancelEntry()]);
    this.#cancelsDue.clear();

    const lastInFlight = this.#inFlight.size > 0 && this.log.writes[this.#inFlight.size - 1];
    let next = ((lastInFlight && this.#inFlight.get(lastInFlight)) || taken) + 1n;
    const { entries, needsClock } = held
      ? { entries: [], needsClock: false }
      : this.#takeSendable(next, this.#hasBacklog ? link.mostPendingWrites : Infinity, now);
    if (!lastInFlight && entries.length > 0 && this.#lastPart > taken) {
      const parts = Math.min(Number(this.#lastPart - taken), entriesOf(this.log.writes[0]) - 1);
      entries.splice(0, parts);
      next += BigInt(parts);
    }
    this.#hasBacklog &&= this.#inFlight.size < this.log.writes.length;
    while (entries.length > 0) {
      let size = 0;
      const over = entries.findIndex(({ packed }) => (size += packed.length) > maxNoteBytes);
      const batch = entries.splice(0, over < 0 ? Infinity : over);
      post(next, batch);
      next += BigInt(batch.length);
    }

    const waits = (this.#inFlight.size > 0 || needsClock) && this.#notes.length === 0;
    this.#waitingSince = waits ? (this.#waitingSince ?? time) : undefined;
    if (this.#outcomeBytes === 0) this.#ackedAt = time;
    const probeAt = (this.#waitingSince ?? Infinity) + this.#probeWait;
    // An ack does not queue behind notes that the broker has yet to take.
    const acks = this.#outcomeBytes > 0 && this.#notes.length === 0;
    const ackAt = acks ? this.#ackedAt + ackDelay : Infinity;
    const ackAtOnce =
      this.#outcomeBytes >= ackAtOnceBytes && this.#acked !== this.durability.taken(id);
    if (time < Math.min(probeAt, ackAt) && !ackAtOnce && (!needsClock || this.#clock.asking))
      return Math.min(probeAt, ackAt);
    post(next, [], needsClock);
    if (needsClock) this.#clock.onAsked(time, link.roundTrip);
    if (time >= probeAt) this.#probeWait = Math.min(lastProbeWait, 2 * this.#probeWait);
    return Infinity;
  }

  /** Tells the authority that it need not remember this log, which is 0 if no record has named it. */
  postLast(link: Link): void {
    const { id = 0n, taken } = this.log.position;
    const note = this.#note(id, taken + 1n, [], false);
    note.last = true;
    link.post(NoteBody.Inputs, note);
  }

  /** Tells the authority that it can drop the answers of the calls with these ids. */
  postHeard(link: Link, ids: Uint8Array): void {
    const { id = 0n, taken } = this.log.position;
    const entry = { packed: pack("mb.heard", true, ids), deadline: 0n };
    link.post(NoteBody.Inputs, this.#note(id, taken + 1n, [entry], false));
  }

  #rewind(): void {
    this.#round++;
    this.#hasBacklog = true;
    this.#inFlight.clear();
    this.#latestInFlight.clear();
    this.#cancelsDue.clear();
    this.#clock.asking = false;
    this.#restartWait();
  }

  #restartWait(): void {
    this.#waitingSince = undefined;
    this.#probeWait = firstProbeWait;
  }

  #countLatest({ latest }: LoggedWrite, step: number): void {
    if (latest === undefined) return;
    const count = (this.#latestInFlight.get(latest) ?? 0) + step;
    if (count > 0) this.#latestInFlight.set(latest, count);
    else this.#latestInFlight.delete(latest);
  }

  /** Marks as sent all that may go, and gives the entries of those for which that is stored. */
  #takeSendable(
    next: bigint,
    most: number,
    now: Instant,
  ): { entries: LogEntry[]; needsClock: boolean } {
    const { writes, position } = this.log;
    const entries: LogEntry[] = [];
    /** Marked, but waiting for the store. */
    const marked: LoggedWrite[] = [];
    let last = next - 1n;
    for (let i = this.#inFlight.size; i < Math.min(writes.length, most); i++) {
      const write = writes[i];
      last += BigInt(entriesOf(write));
      if (last - position.taken > maxEntriesInFlight) break;
      if (!write.sent && this.#waitsForNewer(i, marked)) break;
      if (deadlineToSend(write) && !write.withdrawn && !this.#clock.isKnown(now.monotonic))
        return { entries, needsClock: true };
      if (!write.sent) this.log.markSent(write);
      if (marked.length > 0 || !this.durability.knowsSent(write)) {
        marked.push(write);
      } else {
        entries.push(...this.#entriesOf(write, now));
        this.#inFlight.set(write, last);
        this.#countLatest(write, 1);
      }
    }
    return { entries, needsClock: false };
  }

  /** A latest-only write stays replaceable while enough of its kind are on their way. */
  #waitsForNewer(index: number, marked: readonly LoggedWrite[]): boolean {
    const { writes } = this.log;
    const { latest } = writes[index];
    if (latest === undefined) return false;
    const ahead =
      (this.#latestInFlight.get(latest) ?? 0) +
      marked.filter((write) => write.latest === latest).length;
    return (
      ahead >= maxLatestInFlight && writes.slice(index).every((write) => write.latest !== undefined)
    );
  }

  #entriesOf(write: LoggedWrite, now: Instant): LogEntry[] {
    const { name, mutation, fields, withdrawn } = write;
    const deadline = deadlineToSend(write);
    const count = entriesOf(write);
    const part = (i: number) => fields.subarray(i * maxEntryBytes, (i + 1) * maxEntryBytes);
    const entries = Array.from({ length: count - 1 }, (_, i) => ({
      packed: pack("mb.more", true, part(i)),
      deadline: 0n,
    }));
    if (withdrawn) return [...entries, cancelEntry()];
    const bound = deadline ? this.#clock.boundAt(now.monotonic + timeLeft(deadline, now)) : 0n;
    return [...entries, { packed: pack(name, mutation, part(count - 1)), deadline: bound }];
  }

  #note(log: bigint, first: bigint, entries: readonly LogEntry[], wantsClock: boolean): InputsT {
    const packed = new Writer();
    for (const entry of entries) packed.add(entry.packed);
    const timed = entries.some(({ deadline }) => deadline !== 0n);
    return Object.assign(new InputsT(this.channel), {
      log,
      first,
      entries: packed.finish() as unknown as number[],
      acked: this.durability.taken(log),
      round: this.#round,
      epoch: timed ? this.#clock.epoch : 0n,
      deadlines: timed ? entries.map(({ deadline }) => deadline) : [],
      wantsClock,
    } satisfies Partial<InputsT>);
  }
}
