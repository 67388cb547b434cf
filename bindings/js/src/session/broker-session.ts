// Keeps a session with a broker, and shares it out among channels. The bus's one timer is here.
import { errorFromWire, MirrorbusError } from "../base/errors.js";
import { CloseT, OutcomeT, RenewedT, type RequestT } from "../generated/wire.js";
import type { Piece } from "../sync/frame-assembler.js";
import type { Beat } from "../sync/replica.js";
import { Dialer, type NewSession, type DialProblem } from "./dialer.js";
import { Inboxes } from "./inboxes.js";
import { Link, NoteBody, type Note } from "../link/link.js";
import { LinkStats } from "../link/link-stats.js";
import { TokenRenewal } from "./token-renewal.js";
import { timeAsleep } from "./sleep.js";
import type { Message } from "./socket.js";
import { SessionToken, type Token } from "./session-token.js";

/** Times are in milliseconds. */
export interface Channel {
  /** A session has begun. */
  open(link: Link): void;
  lost(now: number): void;
  /** The channel has ended, and will not be opened again. */
  end(error: MirrorbusError): void;
  /** The broker has closed it, but may let it in later. It keeps its number, and is told of sessions. */
  pause?(error: MirrorbusError, now: number): void;
  /** Why there is no session, or that there is one. */
  onTrouble(trouble: DialProblem | undefined): void;
  onNote(note: Note, now: number): void;
  onPiece?(piece: Piece, now: number): void;
  onBeat?(beat: Beat, now: number): void;
  /** Calls `deliver`, and tells the application of all those pieces and beats at once. */
  merge?(deliver: () => void): void;
  /** Posts notes and acks, and adds requests. Returns when it next has work. */
  work?(link: Link, requests: RequestT[], now: number, replacingToken: boolean): number;
}

interface OpenSession {
  readonly link: Link;
  readonly renewal: TokenRenewal;
}

export class BrokerSession {
  readonly stats = new LinkStats();
  readonly #channels = new Map<number, Channel>();
  readonly #tokens: SessionToken;
  readonly #dialer: Dialer;
  readonly #inboxes = new Inboxes((number, deliver, merged) => {
    const channel = this.#channels.get(number);
    if (merged && channel?.merge) channel.merge(deliver);
    else deliver();
    this.#work();
  });
  #lastChannel = 0;
  #session: OpenSession | undefined;
  #failure: MirrorbusError | undefined;
  #trouble: DialProblem | undefined;
  #heard = 0;
  /** The present silence has been given more time once already. */
  #extended = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerAt = Infinity;
  #woken = false;

  constructor(
    urls: readonly URL[],
    token: Token,
    private readonly timeout: number,
  ) {
    this.#tokens = new SessionToken(token, this.wake.bind(this));
    this.#dialer = new Dialer(urls, this.#tokens, timeout, {
      countChannels: () => this.#channels.size,
      began: this.#begin.bind(this),
      received: this.#receive.bind(this),
      ended: this.#endSession.bind(this),
      failed: this.close.bind(this),
      changed: () => {
        // A hidden page's timers are slow, but its messages come on time. The first few timers
        // that follow a message are also less slow than those that follow each other.
        if (this.#timerAt < performance.now()) this.#timerAt = Infinity;
        if (!this.#inboxes.run()) this.#work();
      },
    });
    this.#trouble = this.#dialer.trouble;
    this.wake();
  }

  /** Why there is no session, or why its token could not be replaced. */
  get error(): MirrorbusError | undefined {
    const trouble = this.#trouble?.kind === "trying" ? undefined : this.#trouble?.error;
    return this.#failure ?? trouble ?? this.#tokens.refusal;
  }

  /** `make` gets the channel's number. */
  add<T extends Channel>(make: (number: number) => T): T {
    if (this.#failure?.code === "Cancelled") throw this.#failure;
    const channel = make(++this.#lastChannel);
    if (this.#failure) {
      channel.end(this.#failure);
    } else {
      this.#channels.set(this.#lastChannel, channel);
      if (this.#session) channel.open(this.#session.link);
      else channel.onTrouble(this.#trouble);
      this.wake();
    }
    return channel;
  }

  remove(number: number): void {
    this.#inboxes.drop(number);
    if (this.#channels.delete(number)) this.#session?.link.post(NoteBody.Close, new CloseT(number));
    this.wake();
  }

  setToken(token: Token): void {
    if (this.#failure) throw this.#failure;
    this.#tokens.replace(token);
    if (this.#tokens.given) this.#session?.renewal.hasten();
    else this.#dialer.hangUp("its token was taken away", performance.now());
    this.#dialer.restart();
    this.#notifyTrouble();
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
    this.#session?.link.finish(performance.now());
    this.#failure = error;
    this.#session = undefined;
    this.#dialer.close();
    clearTimeout(this.#timer);
    for (const [, channel] of channels) channel.end(error);
  }

  #begin({ id, socket, welcome, roundTrip }: NewSession, now: number): void {
    const link = new Link(
      {
        session: id,
        heartbeat: Math.max(1, Number(welcome.heartbeatUs) / 1000),
        greetingTime: roundTrip,
        mostPendingWrites: welcome.pendingWrites || Infinity,
        stats: this.stats,
        send: (envelope) => socket.send(envelope),
        hasBacklog: (channel) => this.#inboxes.has(channel),
      },
      now,
    );
    this.#session = { link, renewal: new TokenRenewal(this.#tokens, welcome.tokenLifeUs, now) };
    this.#hear(now);
    for (const channel of this.#channels.values()) channel.open(link);
  }

  #endSession(now: number): void {
    this.#session = undefined;
    this.#inboxes.flush();
    for (const channel of [...this.#channels.values()]) channel.lost(now);
  }

  #hear(now: number): void {
    this.#heard = now;
    this.#extended = false;
  }

  #receive({ envelope, piece: bytes, size: messageBytes }: Message, arrived: number): void {
    if (!this.#session) return;
    const { link, renewal } = this.#session;
    const queue = (number: number, merges: boolean, give: (to: Channel, now: number) => void) => {
      const channel = this.#channels.get(number);
      if (!channel) return;
      const deliver = () => {
        give(channel, performance.now());
      };
      this.#inboxes.add(number, { deliver, bytes: bytes.length, arrived, merges });
    };
    const asleep = timeAsleep();
    this.#hear(arrived);
    for (const note of link.receive(envelope, messageBytes, arrived)) {
      if (note instanceof RenewedT) renewal.onAnswer(note, arrived);
      queue(note.channel, false, (channel, now) => {
        this.#deliverNote(channel, note, now);
      });
    }
    if (envelope.piece) {
      const { channel, number, request, offset, total } = envelope.piece;
      const { hash, more } = envelope;
      const freshness = link.freshness(envelope, arrived, asleep);
      const piece = { number, request, offset, total, bytes, hash, more, freshness, messageBytes };
      queue(channel, true, (to, now) => to.onPiece?.(piece, now));
    }
    for (const [i, { channel, epoch, commit, digest, lastFrame }] of envelope.beats.entries()) {
      const times = envelope.freshness.at(i);
      const freshness = times ? link.freshness(times, arrived, asleep) : {};
      const beat = { epoch, commit, digest, lastFrame, probe: envelope.probe, freshness };
      queue(Number(channel), true, (to, now) => to.onBeat?.(beat, now));
    }
    if (link.fault) this.#dialer.hangUp(link.fault, arrived);
  }

  #deliverNote(channel: Channel, note: Note, now: number): void {
    if (!(note instanceof OutcomeT)) {
      channel.onNote(note, now);
      return;
    }
    const error = errorFromWire(note.code, String(note.message ?? ""));
    if (note.paused && channel.pause) {
      channel.pause(error, now);
    } else {
      this.#channels.delete(note.channel);
      this.#inboxes.drop(note.channel);
      channel.end(error);
    }
  }

  #onTimer(): void {
    const now = performance.now();
    const late = now - this.#timerAt > this.timeout / 3;
    this.#timerAt = Infinity;
    if (this.#session && now - this.#heard >= this.timeout) {
      // After a pause of this program, the silence may be only messages that it has yet to read.
      // In a hidden page every timer is late, so one silence gets more time only once.
      if (late && !this.#extended) {
        this.#heard = now - this.timeout / 2;
        this.#extended = true;
      } else {
        this.#dialer.hangUp(`nothing has come from the broker for ${this.timeout} ms`, now);
      }
    }
    this.#work();
  }

  #work(): void {
    if (this.#failure) return;
    const now = performance.now();
    const next = this.#session
      ? Math.min(this.#heard + this.timeout, this.#serve(this.#session, now))
      : this.#dialer.work(now);
    if (next < this.#timerAt) {
      clearTimeout(this.#timer);
      this.#timerAt = Math.max(next, now);
      this.#timer = setTimeout(this.#onTimer.bind(this), Math.ceil(this.#timerAt - now));
    }
    this.#notifyTrouble();
  }

  #notifyTrouble(): void {
    const { trouble } = this.#dialer;
    const told = this.#trouble;
    if (trouble?.kind === told?.kind && trouble?.error.message === told?.error.message) return;
    this.#trouble = trouble;
    for (const channel of [...this.#channels.values()]) channel.onTrouble(this.#trouble);
  }

  #serve(session: OpenSession, now: number): number {
    const { link, renewal } = session;
    const requests: RequestT[] = [];
    let next = renewal.work(link, now);
    for (const channel of this.#channels.values())
      next = Math.min(next, channel.work?.(link, requests, now, renewal.replacing) ?? next);
    return Math.min(next, link.flush(requests, now));
  }
}
