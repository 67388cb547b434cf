// A receiver's open requests, and when to repeat them.
import { RequestKind } from "../generated/mirrorbus/fb/request-kind.js";
import type { SlotRange } from "../state/frame.js";

export { RequestKind };

export interface Request {
  readonly id: number;
  kind: RequestKind;
  readonly base: bigint;
  readonly ranges: readonly SlotRange[];
  due: number;
  sentAt: number;
  tries: number;
  /** How many of its replies began to arrive. */
  begun: number;
}

const wantsDelta = new Set([RequestKind.Delta, RequestKind.Compare, RequestKind.Close]);

/** Times are in milliseconds. */
export class Requests {
  readonly #open = new Map<number, Request>();
  #lastId = 0;
  #mean: number | undefined;
  #variation = 0;

  get size(): number {
    return this.#open.size;
  }

  get deadline(): number {
    return Math.min(...[...this.#open.values()].map((request) => request.due));
  }

  find(id: number): Request | undefined {
    return this.#open.get(id);
  }

  add(kind: RequestKind, base: bigint, due: number, ranges: readonly SlotRange[] = []): void {
    const id = (this.#lastId = (this.#lastId % 0xfffffff0) + 1);
    this.#open.set(id, { id, kind, base, ranges, due, sentAt: 0, tries: 0, begun: 0 });
  }

  clear(): void {
    this.#open.clear();
  }

  answered(request: Request, now: number): void {
    this.#open.delete(request.id);
    if (request.tries !== 1) return;
    const trip = now - request.sentAt;
    this.#mean ??= trip;
    this.#variation += (Math.abs(trip - this.#mean) - this.#variation) / 4;
    this.#mean += (trip - this.#mean) / 8;
  }

  /** A piece of a reply came, so the source is at work. */
  postpone(now: number): void {
    for (const request of this.#open.values()) {
      if (request.tries > 0) request.due = Math.max(request.due, now + this.#wait(request.tries));
    }
  }

  takeDue(now: number): Request[] {
    const due = [...this.#open.values()].filter((request) => request.due <= now);
    for (const request of due) {
      // Ranges come in small frames, which get through where a large delta does not.
      if (request.begun >= 3 && wantsDelta.has(request.kind)) request.kind = RequestKind.Digests;
      request.sentAt = now;
      request.due = now + this.#wait(++request.tries) * (1 + Math.random() / 4);
    }
    return due;
  }

  #wait(tries: number): number {
    const first =
      this.#mean === undefined ? 250 : Math.max(100, 2 * this.#mean + 4 * this.#variation);
    return Math.min(2000, first * 2 ** (tries - 1));
  }
}
