// One session's envelopes: what each side has seen, when to say so, and which notes may go.
import { AckT, EnvelopeT, NoteBody, type RequestT } from "../generated/wire.js";
import type { Freshness } from "../sync/freshness.js";
import type { Position } from "../sync/replica.js";
import type { LinkStats } from "./link-stats.js";
import { NoteReceiver } from "./note-receiver.js";
import { NoteSender, type Note } from "./note-sender.js";
import { toWireTime } from "./peer-clock.js";
import { SendWindow } from "./send-window.js";

export { NoteBody, type Note };

export interface LinkOptions {
  readonly session: bigint;
  readonly heartbeat: number;
  /** Stands in for the round trip until that has been measured. */
  readonly greetingTime: number;
  /** The broker's limit on one mirror's unconfirmed writes. */
  readonly mostPendingWrites: number;
  readonly stats: LinkStats;
  /** Returns the size of the message. */
  send(envelope: EnvelopeT): number;
  /** Whether the channel has yet to be given some of what has been read. */
  hasBacklog(channel: number): boolean;
}

/** Acks go at once after a quiet spell, and otherwise when one of these is reached. */
const ackInterval = 5;
const ackPieces = 16;
const ackBytes = 256 << 10;
/** While inputs come no further apart than this, acks wait to go with the next. */
const mostInputGap = 60;
const requestsInEnvelope = 64;
const repeatsPerHeartbeat = 4;
/** A bus that closes sends up to this many more envelopes, whatever the window. */
const lastEnvelopes = 64;

/** Times are in milliseconds. */
export class Link {
  readonly #window: SendWindow;
  readonly #notesOut = new NoteSender();
  readonly #notesIn = new NoteReceiver();
  readonly #acks = new Map<number, Position>();
  #seen = 0n;
  #seenAt = 0;
  #unackedPieces = 0;
  #unackedBytes = 0;
  #lastControl = -Infinity;
  #controlDue = true;
  #postedInput = false;
  #lastInput = -Infinity;
  #nextInputBy = -Infinity;
  /** The last rate that was sent. */
  #toldRate = 0;
  #repeats = 0;
  #repeatsSince = 0;

  constructor(
    private readonly setting: LinkOptions,
    now: number,
  ) {
    this.#window = new SendWindow(now);
  }

  get roundTrip(): number {
    return this.#window.roundTrip || this.setting.greetingTime;
  }

  get mostPendingWrites(): number {
    return this.setting.mostPendingWrites;
  }

  /** Why the session cannot go on. */
  get fault(): string | undefined {
    if (this.#notesOut.overflowed) return "too many notes wait for the broker";
    return this.#notesIn.broken
      ? "the broker sent a note that is malformed or too large"
      : undefined;
  }

  /** Returns a ticket for `hasTaken`. */
  post(type: NoteBody, body: Note): number {
    this.#postedInput ||= type === NoteBody.Inputs;
    return this.#notesOut.post(type, body);
  }

  hasTaken(ticket: number): boolean {
    return this.#notesOut.hasTaken(ticket);
  }

  /** How many of the channel's fragments the broker has taken. It shows a large note's progress. */
  fragmentsTaken(channel: number): number {
    return this.#notesOut.fragmentsTaken.get(channel) ?? 0;
  }

  ack(channel: number, position: Position): void {
    this.#acks.set(channel, position);
  }

  /**
   * Counts a repeat of a request, if one may go. The broker takes a repeat to mean that whatever
   * we have read did not answer it, which only holds once the channel has been given all of that.
   */
  allowRepeat(channel: number, now: number): boolean {
    if (now - this.#repeatsSince >= this.setting.heartbeat)
      [this.#repeats, this.#repeatsSince] = [0, now];
    return !this.setting.hasBacklog(channel) && ++this.#repeats <= repeatsPerHeartbeat;
  }

  freshness(
    { asOf, clock }: { asOf: bigint; clock: bigint },
    now: number,
    asleep: number,
  ): Freshness {
    return this.#window.clock.freshness(BigInt.asIntN(64, asOf), clock, now, asleep);
  }

  /** Returns the notes that are new. */
  receive(envelope: EnvelopeT, size: number, now: number): Note[] {
    const { stats } = this.setting;
    stats.bytesReceived += size;
    if (envelope.sent > this.#seen) [this.#seen, this.#seenAt] = [envelope.sent, now];
    this.#controlDue ||= envelope.probe || envelope.notes.length > 0;
    if (envelope.piece) {
      this.#unackedPieces++;
      this.#unackedBytes += size;
      return [];
    }
    this.#window.onControl(envelope, now);
    stats.roundTrip = this.#window.roundTrip;
    stats.sendRate = this.#window.rate;
    if (envelope.rate !== 0) stats.receiveRate = envelope.rate;
    this.#notesOut.onAck(Number(envelope.notesSeen), Number(envelope.received));
    return this.#notesIn.receive(envelope);
  }

  /** Sends the requests and whatever else is due. Returns when more will be. */
  flush(requests: RequestT[], now: number): number {
    const window = this.#window;
    window.advance(now);
    if (this.#postedInput) {
      this.#nextInputBy = now <= this.#lastInput + mostInputGap ? now + mostInputGap : -Infinity;
      this.#lastInput = now;
      this.#postedInput = false;
    }
    while (
      requests.length > 0 ||
      now >= this.#controlAt() ||
      window.needsProbe ||
      (this.#notesOut.ready && window.open)
    ) {
      this.#send(requests.splice(0, requestsInEnvelope), window.open, now);
    }
    return this.#controlAt();
  }

  /** Sends the notes that still wait, as the last thing that it does. */
  finish(now: number): void {
    for (let i = 0; i < lastEnvelopes && this.#notesOut.ready; i++) this.#send([], true, now);
  }

  #controlAt(): number {
    if (this.#controlDue || this.#unackedPieces >= ackPieces || this.#unackedBytes >= ackBytes)
      return -Infinity;
    const owesAck = this.#unackedPieces > 0 || this.#acks.size > 0;
    const heartbeatAt = this.#lastControl + this.setting.heartbeat;
    const ackAt = Math.max(
      this.#lastControl + ackInterval,
      Math.min(this.#nextInputBy, heartbeatAt),
    );
    return owesAck ? ackAt : heartbeatAt;
  }

  #send(requests: RequestT[], mayHaveNotes: boolean, now: number): void {
    const window = this.#window;
    const envelope = new EnvelopeT(0, this.setting.session, BigInt(window.nextNumber));
    envelope.received = this.#seen;
    envelope.requests = requests;
    for (const [channel, { epoch, commit, digest }] of this.#acks)
      envelope.acks.push(new AckT(BigInt(channel), epoch, commit, digest));
    const withNotes = mayHaveNotes && this.#notesOut.ready;
    envelope.probe = withNotes
      ? window.needsAckAfter(this.#notesOut.fill(envelope, window.pieceBytes))
      : window.needsProbe;
    envelope.notesSeen = this.#notesIn.taken;
    envelope.time = toWireTime(now);
    envelope.receivedAt = this.#seen === 0n ? 0n : toWireTime(this.#seenAt);
    const rate = Math.min(Math.round(window.rate), 2 ** 32 - 1);
    if (rate !== this.#toldRate) envelope.rate = this.#toldRate = rate;
    const size = this.setting.send(envelope);
    window.onSent(size, withNotes, now);
    this.setting.stats.bytesSent += size;
    this.#acks.clear();
    this.#unackedPieces = this.#unackedBytes = 0;
    this.#lastControl = now;
    this.#controlDue = false;
  }
}
