// Keeps a session with a broker, and shares it out among channels. All timers are here.
import { Builder } from "flatbuffers";
import { CheckedBuffer } from "../buffer.js";
import { random64 } from "../bytes.js";
import { errorFromWire, MirrorbusError } from "../errors.js";
import { AckT } from "../generated/mirrorbus/fb/ack.js";
import type { BeatT } from "../generated/mirrorbus/fb/beat.js";
import { CloseT } from "../generated/mirrorbus/fb/close.js";
import { Envelope, EnvelopeT } from "../generated/mirrorbus/fb/envelope.js";
import { GreetingKind } from "../generated/mirrorbus/fb/greeting-kind.js";
import { GreetingT } from "../generated/mirrorbus/fb/greeting.js";
import { OutcomeT } from "../generated/mirrorbus/fb/outcome.js";
import type { RequestT } from "../generated/mirrorbus/fb/request.js";
import type { Piece } from "../sync/assembler.js";
import type { Position } from "../sync/replica.js";
import { Link, NoteBody } from "./link.js";
import type { Note } from "./link.js";
import type { Dial, Socket } from "./socket.js";

/** Times are in milliseconds. */
export interface Channel {
  /** A session has begun. */
  open(link: Link): void;
  lost(now: number): void;
  /** For good. */
  end(error: MirrorbusError): void;
  onNote(note: Note, now: number): void;
  onPiece?(piece: Piece, bytes: Uint8Array, now: number): void;
  onBeat?(beat: BeatT, probe: boolean, now: number): void;
  /** Posts notes and adds requests. Returns when it next has work. */
  work?(link: Link, requests: RequestT[], now: number): number;
  takeAck?(): Position | undefined;
}

const version = 1;
const helloInterval = 250;

export class Connection {
  readonly #channels = new Map<number, Channel>();
  readonly #builder = new Builder(1024);
  #lastChannel = 0;
  #socket: Socket | undefined;
  #open = false;
  #link: Link | undefined;
  #nonce = random64();
  #failure: MirrorbusError | undefined;
  #heard = 0;
  #dialAt = 0;
  #failedDials = 0;
  #helloAt = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerAt = Infinity;
  #woken = false;

  constructor(
    private readonly dial: Dial,
    private readonly timeout: number,
  ) {
    this.wake();
  }

  /** `make` gets the channel's number. */
  add<T extends Channel>(make: (number: number) => T): T {
    if (this.#failure?.code === "Cancelled") throw this.#failure;
    const channel = make(++this.#lastChannel);
    if (this.#failure) {
      channel.end(this.#failure);
    } else {
      this.#channels.set(this.#lastChannel, channel);
      if (this.#link) channel.open(this.#link);
      this.wake();
    }
    return channel;
  }

  remove(number: number): void {
    if (this.#channels.delete(number)) this.#link?.post(NoteBody.Close, new CloseT(number));
    this.wake();
  }

  /** Whatever is done before the next microtask goes out together. */
  wake(): void {
    if (this.#woken) return;
    this.#woken = true;
    queueMicrotask(() => {
      this.#woken = false;
      this.#work();
    });
  }

  close(error = new MirrorbusError("Cancelled", "the bus is closed")): void {
    if (this.#failure) return;
    const channels = [...this.#channels];
    for (const [number] of channels) this.remove(number);
    if (this.#link) this.#sendControl(this.#link, [], performance.now());
    this.#failure = error;
    this.#link = undefined;
    this.#socket?.close();
    clearTimeout(this.#timer);
    for (const [, channel] of channels) channel.end(error);
  }

  #connect(now: number): void {
    this.#heard = now;
    this.#socket = this.dial({
      opened: () => {
        this.#open = true;
        this.#heard = performance.now();
        this.#work();
      },
      received: (envelope, piece) => {
        this.#receive(envelope, piece, performance.now());
        // A hidden page's timers are slow, but its messages come on time.
        this.#work();
      },
      closed: (refusal) => {
        this.#hangUp(performance.now(), refusal);
        this.#work();
      },
    });
  }

  #hangUp(now: number, refusal?: MirrorbusError): void {
    this.#socket?.close();
    this.#socket = undefined;
    this.#open = false;
    this.#dialAt = now + Math.min(2000, 50 * 2 ** this.#failedDials++) * (0.5 + Math.random() / 2);
    this.#endSession(now);
    if (refusal) this.close(refusal);
  }

  #endSession(now: number): void {
    this.#nonce = random64();
    this.#helloAt = 0;
    if (!this.#link) return;
    this.#link = undefined;
    for (const channel of [...this.#channels.values()]) channel.lost(now);
  }

  #receive(bytes: Uint8Array, piece: Uint8Array, now: number): void {
    let envelope;
    try {
      envelope = Envelope.getRootAsEnvelope(new CheckedBuffer(bytes)).unpack();
    } catch {
      return; // As if it were lost.
    }
    if (envelope.greeting) {
      this.#onGreeting(envelope.greeting, envelope.session, now);
      return;
    }
    if (envelope.session !== this.#link?.session) return;
    this.#heard = now;
    for (const { body } of this.#link.receive(envelope)) {
      const channel = body && this.#channels.get(body.channel);
      if (body instanceof OutcomeT) {
        this.#channels.delete(body.channel);
        channel?.end(errorFromWire(body.code, String(body.message ?? "")));
      } else if (body) {
        channel?.onNote(body, now);
      }
    }
    if (envelope.piece)
      this.#channels.get(envelope.piece.channel)?.onPiece?.(envelope.piece, piece, now);
    for (const beat of envelope.beats)
      this.#channels.get(Number(beat.channel))?.onBeat?.(beat, envelope.probe, now);
  }

  #onGreeting(greeting: GreetingT, session: bigint, now: number): void {
    if (greeting.kind === GreetingKind.Welcome && !this.#link && greeting.nonce === this.#nonce) {
      const link = (this.#link = new Link(
        session,
        Math.max(1, Number(greeting.heartbeatUs) / 1000),
      ));
      this.#heard = now;
      this.#failedDials = 0;
      for (const channel of this.#channels.values()) channel.open(link);
    } else if (greeting.kind === GreetingKind.Reset && greeting.error) {
      this.#hangUp(now, errorFromWire(greeting.code, String(greeting.error)));
    } else if (greeting.kind === GreetingKind.Reset && session === this.#link?.session) {
      this.#endSession(now);
    }
  }

  #work(): void {
    const now = performance.now();
    // After a pause of this program, the silence may be only messages that it has yet to read.
    if (now - this.#timerAt > this.timeout / 3)
      this.#heard = Math.max(this.#heard, now - this.timeout / 2);
    if (!this.#failure && this.#socket && now - this.#heard >= this.timeout) this.#hangUp(now);
    if (this.#failure) return;
    if (!this.#socket && now >= this.#dialAt) this.#connect(now);

    let next = this.#socket ? this.#heard + this.timeout : this.#dialAt;
    if (this.#link) next = Math.min(next, this.#serve(this.#link, now));
    else if (this.#open) next = Math.min(next, this.#greet(now));
    if (next >= this.#timerAt && this.#timerAt > now) return;
    clearTimeout(this.#timer);
    this.#timerAt = next;
    this.#timer = setTimeout(
      () => {
        this.#timerAt = Math.min(this.#timerAt, performance.now());
        this.#work();
      },
      Math.ceil(next - now),
    );
  }

  #greet(now: number): number {
    if (now >= this.#helloAt) {
      const envelope = new EnvelopeT(version);
      envelope.greeting = new GreetingT(
        GreetingKind.Hello,
        this.#nonce,
        BigInt(Math.ceil((this.timeout * 1000) / 6)),
      );
      this.#send(envelope);
      this.#helloAt = now + helloInterval;
    }
    return this.#helloAt;
  }

  #serve(link: Link, now: number): number {
    const requests: RequestT[] = [];
    let next = Infinity;
    for (const channel of this.#channels.values())
      next = Math.min(next, channel.work?.(link, requests, now) ?? next);
    while (requests.length > 0 || link.deadline <= now)
      this.#sendControl(link, requests.splice(0, 64), now);
    return Math.min(next, link.deadline);
  }

  #sendControl(link: Link, requests: RequestT[], now: number): void {
    const envelope = new EnvelopeT();
    envelope.requests = requests;
    for (const [number, channel] of this.#channels) {
      const ack = channel.takeAck?.();
      if (ack) envelope.acks.push(new AckT(BigInt(number), ack.epoch, ack.commit, ack.digest));
    }
    link.fill(envelope, now);
    this.#send(envelope);
  }

  #send(envelope: EnvelopeT): void {
    this.#builder.clear();
    this.#builder.finish(envelope.pack(this.#builder));
    this.#socket?.send(this.#builder.asUint8Array());
  }
}
