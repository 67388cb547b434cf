// A receiver's one open request: what is asked, what is still to fetch, and when to ask again.
import { RequestKind } from "../generated/wire.js";
import type { SlotRange } from "../state/frame.js";

export { RequestKind };

export interface Request {
  readonly id: number;
  readonly kind: RequestKind;
  readonly epoch: bigint;
  readonly base: bigint;
  /** All that the stream still needs, which may be more than one request can name. */
  readonly ranges: readonly SlotRange[];
}

const leastMargin = 100;
const mostMargin = 2000;
/** On the slowest link, the pieces of a reply come no further apart than this. */
const pieceGap = 500;

/** A source may answer with many frames. The request then stands for whatever is still to come. */
export class RequestTracker {
  open: Request | undefined;
  #lastId = 0;
  #sent = false;
  #due = 0;
  #margin = leastMargin;
  #roundTrip = 0;

  /** Times are in milliseconds. */
  get deadline(): number {
    return this.open ? this.#due : Infinity;
  }

  find(id: number): Request | undefined {
    return this.#sent && this.open?.id === id ? this.open : undefined;
  }

  /** Replaces what was under way. */
  ask(request: Omit<Request, "id">, due: number): void {
    this.open = { ...request, id: (this.#lastId = (this.#lastId % 0xfffffff0) + 1) };
    this.#sent = false;
    this.#due = due;
    this.#margin = leastMargin;
  }

  /** The source is already sending this, in answer to the request that it has just begun on. */
  expect(request: Omit<Request, "id">): void {
    this.open = { ...request, id: this.#lastId };
  }

  clear(): void {
    this.open = undefined;
  }

  /** A piece of the reply came, so the rest may be on its way. */
  onProgress(now: number): void {
    this.#margin = leastMargin;
    this.#due = now + this.#roundTrip + pieceGap;
  }

  takeDue(now: number, roundTrip: number, allowRepeat: () => boolean): Request | undefined {
    this.#roundTrip = roundTrip;
    if (now < this.deadline) return undefined;
    const repeats = this.#sent;
    if (repeats) this.#margin = Math.min(2 * this.#margin, mostMargin);
    this.#sent = true;
    this.#due = now + (2 * roundTrip + this.#margin) * (1 + Math.random() / 4);
    return !repeats || allowRepeat() ? this.open : undefined;
  }
}
