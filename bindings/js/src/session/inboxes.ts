// Shares the page's time among channels, so that one with slow listeners holds up no other.
// A socket is read in order, so what it brings waits here, where a channel can overtake another.

/** In milliseconds: how long work may go on before the socket is read again. */
const slice = 8;
/** A channel that is this many milliseconds behind takes several messages in one turn. */
const lateness = 50;
/** Past either limit nothing more is read until there is room, which slows the broker down. */
const maxBytes = 32 << 20;
const maxMessages = 16_384;

export interface Delivery {
  deliver: () => void;
  bytes: number;
  arrived: number;
  /** Whether this message may be delivered in one turn with its neighbours. */
  merges: boolean;
}

interface Inbox {
  messages: Delivery[];
  /** Milliseconds of work. The inbox with the least goes next. */
  used: number;
}

/** Unlike a timer, a port's message is not put off in a hidden page. jsdom has no ports. */
function inNextTask(call: () => void): void {
  if (typeof MessageChannel === "undefined") {
    setTimeout(call);
    return;
  }
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    port1.close();
    call();
  };
  port2.postMessage(0);
}

export class Inboxes {
  readonly #all = new Map<number, Inbox>();
  readonly #waiting = new Set<number>();
  #bytes = 0;
  #messages = 0;
  /** The `used` of the inbox that went last. An idle one saves up no credit beyond it. */
  #level = 0;
  #spent = 0;
  #resuming = false;

  /** `turn` must call `deliver`, which hands the channel a message or, if `merged`, several. */
  constructor(
    private readonly turn: (channel: number, deliver: () => void, merged: boolean) => void,
  ) {}

  add(channel: number, message: Delivery): void {
    const inbox = this.#all.get(channel) ?? { messages: [], used: 0 };
    this.#all.set(channel, inbox);
    inbox.used = Math.max(inbox.used, this.#level);
    inbox.messages.push(message);
    this.#waiting.add(channel);
    this.#bytes += message.bytes;
    this.#messages++;
  }

  has(channel: number): boolean {
    return this.#waiting.has(channel);
  }

  drop(channel: number): void {
    for (const { bytes } of this.#all.get(channel)?.messages.splice(0) ?? []) {
      this.#bytes -= bytes;
      this.#messages--;
    }
    this.#all.delete(channel);
    this.#waiting.delete(channel);
  }

  /** Delivers for what is left of the slice, and the rest in later tasks. True if it gave a turn. */
  run(): boolean {
    const full = () => this.#bytes > maxBytes || this.#messages > maxMessages;
    let turns = 0;
    for (; this.#waiting.size > 0 && (this.#spent < slice || full()); turns++) this.#takeTurn();
    if (this.#spent >= slice && !this.#resuming) this.#resumeLater();
    return turns > 0;
  }

  /** Delivers everything now. */
  flush(): void {
    while (this.#waiting.size > 0) this.#takeTurn();
  }

  #resumeLater(): void {
    this.#resuming = true;
    inNextTask(() => {
      this.#resuming = false;
      this.#spent = 0;
      this.run();
    });
  }

  #takeTurn(): void {
    let channel = 0;
    let inbox: Inbox = { messages: [], used: Infinity };
    for (const number of this.#waiting) {
      const other = this.#all.get(number);
      if (other && other.used < inbox.used) [channel, inbox] = [number, other];
    }
    const { messages } = inbox;
    const start = performance.now();
    const merged = messages[0].merges && start - messages[0].arrived > lateness;
    const deliver = () => {
      for (let message; (message = messages.shift());) {
        if (messages.length === 0) this.#waiting.delete(channel);
        this.#bytes -= message.bytes;
        this.#messages--;
        message.deliver();
        if (!merged || !messages.at(0)?.merges || performance.now() - start > lateness) break;
      }
    };
    this.#level = inbox.used;
    this.turn(channel, deliver, merged);
    const took = performance.now() - start;
    inbox.used += took;
    this.#spent += took;
  }
}
