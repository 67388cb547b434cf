// How many bytes of notes may be in flight: about what the uplink delivers in a round trip.
// The browser's and the kernel's buffers hide a backlog, so nothing else bounds it.
import type { EnvelopeT } from "../generated/wire.js";
import { fromWireTime, PeerClock } from "./peer-clock.js";
import { RateEstimate } from "./rate-estimate.js";

const maxBytes = 32 << 20;
const maxMessages = 4096;
const maxSpareBytes = 2 << 20;
/** What it allows at the least, until the path has shown a limit. */
const firstBytes = 8 << 10;
const leastPieceBytes = 1280;
const mostPieceBytes = 128 << 10;
/** The queue that it aims at is a quarter of the round trip, and this. */
const spareTime = 10;
const burstTime = 25;
/** One envelope's notes hold the link for about this long. */
const pieceTime = 50;
/** On a slow link it may take this long, up to this size, so that envelopes and acks stay a tenth. */
const slowPieceTime = 250;
const slowPieceBytes = 2048;
const queueMemory = 10_000;

interface SentMessage {
  number: number;
  at: number;
  /** 0 for an envelope with no notes, which is never held back. */
  bytes: number;
  /** With this one. */
  flight: number;
}

/** It numbers the messages that go out. Times are in milliseconds. */
export class SendWindow {
  readonly clock: PeerClock;
  nextNumber = 1;
  /** Smoothed, with the queues on the way. Zero until it is known. */
  roundTrip = 0;
  /** How many bytes of notes one envelope should have. */
  pieceBytes = leastPieceBytes;
  readonly #estimate = new RateEstimate();
  readonly #withNotes: SentMessage[] = [];
  readonly #others: SentMessage[] = [];
  #flight = 0;
  #timedBytes = 0;
  #limit = firstBytes;
  #emptying = false;
  #emptied = false;
  #queuedUntil = -Infinity;
  /** The clock's period ends when the peer has seen this message. */
  #timedProbe: number | undefined;

  constructor(now: number) {
    this.clock = new PeerClock(now);
  }

  /** In bytes a second. */
  get rate(): number {
    return this.#estimate.rate;
  }

  /** The oldest message is not counted, since its own length in time is no part of the round trip. */
  get open(): boolean {
    if (this.#emptying || this.#withNotes.length >= maxMessages) return false;
    return this.#flight - (this.#withNotes.at(0)?.bytes ?? 0) < this.#limit;
  }

  /** The path is empty, and the next message is to time it. */
  get needsProbe(): boolean {
    return this.#emptying && this.#flight === 0;
  }

  /** Whether the peer should ack at once a message that adds this much. */
  needsAckAfter(bytes: number): boolean {
    return 2 * (this.#flight + bytes) >= this.#limit;
  }

  advance(now: number): void {
    if (this.#emptying || this.#timedProbe || now < this.clock.periodEnd) return;
    // A link can begin behind other traffic, and its own queue then hides the true delay for good.
    const neverTimed = !this.#emptied && now < this.#queuedUntil;
    this.#emptying = (neverTimed || this.clock.needsEmptyPath) && this.#flight > 0;
    if (!this.#emptying) this.clock.startPeriod(now);
  }

  onSent(bytes: number, withNotes: boolean, now: number): void {
    const number = this.nextNumber++;
    if (withNotes) {
      this.#withNotes.push({ number, at: now, bytes, flight: (this.#flight += bytes) });
      return;
    }
    if (this.needsProbe) [this.#emptying, this.#emptied, this.#timedProbe] = [false, true, number];
    if (this.#others.length < maxMessages)
      this.#others.push({ number, at: now, bytes: 0, flight: 0 });
  }

  onControl(envelope: EnvelopeT, now: number): void {
    const { clock } = this;
    const wait = envelope.time === 0n ? 0 : clock.inbound.add(now - fromWireTime(envelope.time));
    const seen = Number(envelope.received);
    const [withNotes, others] = [this.#withNotes, this.#others].map((list) => {
      const end = list.findIndex(({ number }) => number > seen);
      return list.splice(0, end < 0 ? list.length : end);
    });
    const bytes = withNotes.reduce((sum, sent) => sum + sent.bytes, 0);
    this.#flight -= bytes;
    const last = [withNotes.at(-1), others.at(-1)].find((sent) => sent?.number === seen);
    if (last && envelope.receivedAt !== 0n) {
      const arrival = fromWireTime(envelope.receivedAt);
      const queue = clock.outbound.add(arrival - last.at);
      if (queue === 0) this.#timedBytes = bytes;
      const least = clock.leastRoundTrip;
      const trip = Math.min(least + queue + wait, now - last.at);
      this.roundTrip += (trip - this.roundTrip) / (this.roundTrip === 0 ? 1 : 8);
      if (bytes > 0) {
        const flight = Math.max(...withNotes.map((sent) => sent.flight));
        const earliest = withNotes[0].at + clock.outbound.least;
        // A wait shows only that the peer was busy if it then found all that could have arrived,
        // or if there were just a few small messages.
        const backlog = (this.#withNotes.at(0)?.at ?? Infinity) + clock.outbound.least < arrival;
        const queued = backlog && queue >= spareTime + least / 4 && flight >= leastPieceBytes;
        if (queued) this.#queuedUntil = now + queueMemory;
        const [timedBytes, roundTrip] = [this.#timedBytes, now - last.at];
        const sample = { bytes, flight, timedBytes, roundTrip, earliest, arrival, queued };
        this.#estimate.add(sample, least);
      }
      this.#resize();
    }
    if (this.#timedProbe && seen >= this.#timedProbe) {
      this.#timedProbe = undefined;
      clock.startPeriod(now);
    }
  }

  #resize(): void {
    const { rate, flight, limited } = this.#estimate;
    const bytesIn = (time: number, most: number) => Math.min((rate * time) / 1000, most);
    const spare = Math.max(bytesIn(spareTime, maxSpareBytes), bytesIn(burstTime, firstBytes));
    const limit = bytesIn(1.25 * this.clock.leastRoundTrip, maxBytes - spare) + spare;
    this.#limit = Math.max(limit, limited ? 1 : firstBytes);
    const piece = bytesIn(pieceTime, Math.min(2 * flight, mostPieceBytes));
    const slowPiece = bytesIn(slowPieceTime, slowPieceBytes);
    this.pieceBytes = Math.floor(Math.max(piece, slowPiece, leastPieceBytes));
  }
}
