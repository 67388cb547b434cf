// Puts one channel's frames together.
import { Writer } from "../bytes.js";
import type { Freshness } from "./freshness.js";

export interface Piece {
  readonly number: bigint;
  readonly request: number;
  readonly offset: number;
  readonly total: number;
  readonly bytes: Uint8Array;
  /** Of a frame that has several pieces. */
  readonly hash: bigint;
  /** Another frame follows, in answer to the same request. */
  readonly more: boolean;
  /** With a frame's last piece. */
  readonly freshness: Freshness;
  /** The size of the message that brought it. */
  readonly messageBytes: number;
}

interface Unfinished {
  readonly hash: bigint;
  readonly total: number;
  readonly parts: Writer;
  size: number;
  lastPiece: number;
}

const maxFrameBytes = 2 ** 30;
/** Older unfinished frames than these are given up, and have to come again from their start. */
const maxHeld = 4;
const transferLife = 60_000;

/** A frame is known by its hash, so it may go on under another request and in another session. */
export class Assembler {
  /** How many frames arrived in part, and were given up. */
  abandoned = 0;
  /** The latest first. */
  #unfinished: Unfinished[] = [];

  /** The frames that have arrived in part. */
  get held(): readonly { readonly hash: bigint; readonly size: number }[] {
    return this.#unfinished;
  }

  /** The frame, if this piece ends one. A WebSocket keeps order, so one past a gap is dropped. */
  add(
    { hash, total, offset, bytes }: Pick<Piece, "hash" | "total" | "offset" | "bytes">,
    now: number,
  ): Uint8Array | undefined {
    const whole = offset === 0 && bytes.length === total;
    if (whole && this.#unfinished.length === 0) return bytes;
    const known = this.#unfinished.find((each) => each.hash === hash && each.total === total);
    const frame = known ?? { hash, total, parts: new Writer(), size: 0, lastPiece: now };
    const others = this.#unfinished.filter((other) => other !== frame);
    this.#unfinished = others.filter((other) => now - other.lastPiece <= transferLife);
    this.abandoned += others.length - this.#unfinished.length;
    if (whole) return bytes;
    if (total <= maxFrameBytes && offset <= frame.size && offset + bytes.length <= total) {
      frame.parts.add(bytes.subarray(frame.size - offset));
      frame.size = Math.max(frame.size, offset + bytes.length);
      frame.lastPiece = now;
      if (frame.size === total) return frame.parts.finish();
    }
    if (frame.size > 0) this.#unfinished.unshift(frame);
    this.abandoned += this.#unfinished.splice(maxHeld).length;
    return undefined;
  }
}
