// Gets a session from one of a bus's endpoints, and knows why there is none.
// A slow handshake looks like a dead one, so the oldest attempt is left to run while newer ones
// are tried beside it. The first to be welcomed wins.
import { random64 } from "../base/bytes.js";
import { errorFromWire, MirrorbusError, unavailable, wrongState } from "../base/errors.js";
import { EnvelopeT, GreetingKind, GreetingT } from "../generated/wire.js";
import { namesSession } from "../link/envelope-codec.js";
import { checkHandshake } from "./handshake-check.js";
import { Socket, type Message } from "./socket.js";
import type { SessionToken } from "./session-token.js";

/** Why a bus has no session. While it is `trying`, nothing has gone wrong yet. */
export interface DialProblem {
  readonly kind: "trying" | "failing" | "paused";
  readonly error: MirrorbusError;
}

export interface NewSession {
  readonly id: bigint;
  readonly socket: Socket;
  readonly welcome: GreetingT;
  /** From the first Hello to the Welcome. */
  readonly roundTrip: number;
}

export interface DialerEvents {
  /** How many channels the next session will open. */
  countChannels(): number;
  began(session: NewSession, now: number): void;
  received(message: Message, now: number): void;
  ended(now: number): void;
  /** Trying again is of no use. */
  failed(error: MirrorbusError): void;
  /** After each event of a socket. */
  changed(): void;
}

interface Endpoint {
  readonly url: URL;
  cause?: string;
  failures: number;
  retryAt: number;
  checkAt: number;
  check?: AbortController;
}

interface Attempt {
  readonly endpoint: Endpoint;
  readonly socket: Socket;
  readonly nonce: bigint;
  /** When it started, or opened. */
  since: number;
  open: boolean;
  greeting?: { token: string; first: number; next: number };
}

const version = 2;

const wrongVersion = (theirs: number) =>
  wrongState(
    `the client speaks protocol version ${version}, and the broker version ${theirs}: ` +
      `upgrade the ${theirs < version ? "broker" : "client"}`,
  );

const helloInterval = 250;
/** For a name, TCP, TLS and the upgrade, at a round trip of 3 s; and as long again for the Welcome. */
const patience = 20_000;
const checkInterval = 10_000;

/** Without the query and the password, which may be secret. */
const nameOf = ({ url }: Endpoint) => `${url.protocol}//${url.host}${url.pathname}`;

/** Times are in milliseconds. */
export class Dialer {
  readonly #endpoints: Endpoint[];
  readonly #stagger: number;
  #attempts: Attempt[] = [];
  #current: { attempt: Attempt; session: bigint } | undefined;
  #formerSession = 0n;
  #turn = 0;
  #startAt = 0;

  constructor(
    urls: readonly URL[],
    private readonly tokens: SessionToken,
    private readonly timeout: number,
    private readonly events: DialerEvents,
  ) {
    this.#endpoints = urls.map((url) => ({ url, failures: 0, retryAt: 0, checkAt: 0 }));
    this.#stagger = Math.max(250, Math.min(timeout, 3000));
  }

  get trouble(): DialProblem | undefined {
    if (this.#current) return undefined;
    if (this.tokens.refusal) return { kind: "paused", error: this.tokens.refusal };
    const causes = this.#endpoints.map(
      (endpoint) => `${nameOf(endpoint)}: ${endpoint.cause ?? "it has not answered yet"}`,
    );
    return {
      kind: this.#endpoints.some(({ cause }) => cause) ? "failing" : "trying",
      error: unavailable(`no connection to ${causes.join("; nor to ")}`),
    };
  }

  /** Returns when it next has work. */
  work(now: number): number {
    if (this.#current) return Infinity;
    this.tokens.checkPatience(now);
    const limit = Math.max(this.timeout, patience);
    let next = Infinity;
    for (const attempt of this.#attempts) {
      const silence = attempt.open
        ? "the WebSocket opened, but no broker has answered on it"
        : "it has not answered";
      if (now >= attempt.since + limit) {
        this.#fail(attempt, unavailable(silence), now);
        continue;
      }
      if (now >= this.#startAt)
        attempt.endpoint.cause ??= this.tokens.asking ? "waiting for the token callback" : silence;
      next = Math.min(next, attempt.since + limit, attempt.open ? this.#greet(attempt, now) : next);
    }
    if (this.tokens.asking) return Math.min(next, this.tokens.deadline);
    const endpoint = this.#endpoints[this.#turn % this.#endpoints.length];
    const due = Math.max(this.#startAt, endpoint.retryAt, this.tokens.retryAt);
    if (now < due) return Math.min(next, due);
    this.#start(endpoint, now);
    return Math.min(next, this.#startAt);
  }

  /** Ends the session, and starts on another. */
  hangUp(cause: string, now: number): void {
    if (this.#current) this.#fail(this.#current.attempt, unavailable(cause), now);
  }

  /** For a new token: gives up the attempts that have sent the old one, and waits out no failure. */
  restart(): void {
    for (const attempt of this.#attempts) if (attempt.greeting) this.#drop(attempt);
    for (const endpoint of this.#endpoints) endpoint.retryAt = 0;
    this.#startAt = this.#attempts.length > 0 ? this.#startAt : 0;
  }

  close(): void {
    this.#current?.attempt.socket.close();
    this.#current = undefined;
    this.#stopTrying();
  }

  #stopTrying(): void {
    for (const attempt of this.#attempts) this.#drop(attempt);
    for (const endpoint of this.#endpoints) {
      endpoint.check?.abort();
      Object.assign(endpoint, { cause: undefined, check: undefined, checkAt: 0 });
    }
  }

  #start(endpoint: Endpoint, now: number): void {
    const spare = this.#attempts.filter((other) => other.endpoint === endpoint).at(1);
    if (spare) this.#drop(spare);
    const socket = new Socket(endpoint.url, {
      opened: () => {
        this.#onOpen(attempt, performance.now());
        this.events.changed();
      },
      received: (message) => {
        this.#onMessage(attempt, message, performance.now());
        this.events.changed();
      },
      closed: (cause) => {
        this.#fail(attempt, cause, performance.now());
        this.events.changed();
      },
    });
    const attempt: Attempt = { endpoint, socket, nonce: random64(), since: now, open: false };
    this.#attempts.push(attempt);
    this.#turn++;
    this.#startAt = now + this.#stagger;
  }

  #drop(attempt: Attempt): void {
    attempt.socket.close();
    this.#attempts = this.#attempts.filter((other) => other !== attempt);
  }

  #onOpen(attempt: Attempt, now: number): void {
    for (const other of this.#attempts)
      if (other.endpoint === attempt.endpoint && !other.open && other !== attempt)
        this.#drop(other);
    // The Welcome takes one round trip, and opening took at least two.
    this.#startAt = now + Math.max(this.#stagger, now - attempt.since);
    attempt.open = true;
    attempt.since = now;
  }

  #greet(attempt: Attempt, now: number): number {
    if (!attempt.greeting) {
      const token = this.tokens.take(now);
      if (token === undefined) return this.tokens.deadline;
      attempt.socket.sendToken(token);
      attempt.greeting = { token, first: now, next: now };
    }
    const { greeting } = attempt;
    if (now >= greeting.next) {
      const hello = new EnvelopeT(version);
      const heartbeat = BigInt(Math.ceil((this.timeout * 1000) / 6));
      hello.greeting = new GreetingT(GreetingKind.Hello, attempt.nonce, heartbeat);
      hello.greeting.token = greeting.token || null;
      hello.greeting.formerSession = this.#formerSession;
      hello.greeting.channels = this.events.countChannels();
      attempt.socket.send(hello);
      greeting.next = now + Math.max(helloInterval, now - greeting.first);
    }
    return greeting.next;
  }

  #onMessage(attempt: Attempt, message: Message, now: number): void {
    const { greeting, session } = message.envelope;
    const ofSession =
      attempt === this.#current?.attempt && namesSession(session, this.#current.session);
    const answers = !this.#current && greeting?.nonce === attempt.nonce;
    if (!greeting) {
      if (ofSession) this.events.received(message, now);
    } else if (greeting.kind === GreetingKind.Welcome && answers) {
      this.#attempts = this.#attempts.filter((other) => other !== attempt);
      this.#stopTrying();
      this.#current = { attempt, session };
      this.#formerSession = session;
      this.#turn = this.#endpoints.indexOf(attempt.endpoint) + 1;
      attempt.endpoint.failures = 0;
      this.tokens.clearRefusals();
      const roundTrip = now - (attempt.greeting?.first ?? now);
      this.events.began({ id: session, socket: attempt.socket, welcome: greeting, roundTrip }, now);
    } else if (greeting.error && message.envelope.version !== version) {
      this.#fail(attempt, wrongVersion(message.envelope.version), now);
    } else if (greeting.kind === GreetingKind.Reset && greeting.error) {
      this.#fail(attempt, errorFromWire(greeting.code, String(greeting.error)), now);
    } else if (greeting.kind === GreetingKind.Reset && (ofSession || answers)) {
      const cause = ofSession ? "the broker ended the session" : "the broker cannot serve for now";
      this.#fail(attempt, unavailable(cause), now);
    }
  }

  #fail(attempt: Attempt, cause: MirrorbusError | undefined, now: number): void {
    const { endpoint } = attempt;
    const hadSession = attempt === this.#current?.attempt;
    if (hadSession || attempt === this.#attempts.at(-1)) this.#startAt = now;
    if (hadSession) this.#current = undefined;
    this.#drop(attempt);
    endpoint.retryAt =
      now + Math.min(2000, 50 * 2 ** endpoint.failures++) * (0.5 + Math.random() / 2);
    if (cause) this.#blame(endpoint, cause, now);
    else this.#check(endpoint, now);
    if (hadSession) this.events.ended(now);
  }

  #blame(endpoint: Endpoint, { code, message }: MirrorbusError, now: number): void {
    const error = new MirrorbusError(code, `${nameOf(endpoint)}: ${message}`);
    endpoint.cause = message;
    if (code === "Unauthenticated" && this.tokens.given) this.tokens.refused(error, now);
    else if (code !== "Unavailable") this.events.failed(error);
  }

  #check(endpoint: Endpoint, now: number): void {
    endpoint.cause ??= "the WebSocket did not open";
    if (endpoint.check || now < endpoint.checkAt) return;
    const check = (endpoint.check = new AbortController());
    endpoint.checkAt = now + checkInterval;
    void checkHandshake(endpoint.url, check).then((cause) => {
      if (endpoint.check !== check) return;
      endpoint.check = undefined;
      this.#blame(endpoint, cause, performance.now());
      this.events.changed();
    });
  }
}
