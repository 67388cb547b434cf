// Puts one channel's frames together.
import { Writer } from "../base/bytes.js";
import type { Freshness } from "./freshness.js";

export interface Piece {
  readonly number: bigint;
  readonly request: number;
  readonly offset: number;
  readonly total: number;
  readonly bytes: Uint8Array;
  /** The frame's hash, if it has several pieces. */
  readonly hash: bigint;
  /** Another frame follows, in answer to the same request. */
  readonly more: boolean;
  /** With a frame's last piece. */
  readonly freshness: Freshness;
  /** The size of the message that brought it. */
  readonly messageBytes: number;
}

const maxFrameBytes = 2 ** 30;
/** Older unfinished frames than these are given up, and have to come again from their start. */
const maxHeld = 4;
const transferLife = 60_000;
/** Further pieces past a gap are dropped, and come again with the rest. */
const maxPiecesAhead = 4096;

class PartialFrame {
  readonly parts = new Writer();
  size = 0;
  lastPiece = 0;
  /** The pieces that came past a gap, in order of offset, and their size together. */
  readonly ahead: { offset: number; bytes: Uint8Array }[] = [];
  aheadBytes = 0;

  constructor(
    readonly hash: bigint,
    readonly total: number,
  ) {}

  add(offset: number, bytes: Uint8Array): void {
    const { ahead } = this;
    if (offset > this.size) {
      const full = ahead.length === maxPiecesAhead || this.aheadBytes + bytes.length > this.total;
      if (full || ahead.some((piece) => piece.offset === offset)) return;
    }
    ahead.splice(ahead.filter((piece) => piece.offset < offset).length, 0, { offset, bytes });
    this.aheadBytes += bytes.length;
    for (let next; (next = ahead.at(0)) && next.offset <= this.size; ahead.shift()) {
      this.parts.add(next.bytes.subarray(this.size - next.offset));
      this.size = Math.max(this.size, next.offset + next.bytes.length);
      this.aheadBytes -= next.bytes.length;
    }
  }
}

/** A frame is known by its hash, so it may go on under another request and in another session. */
export class FrameAssembler {
  /** How many frames arrived in part, and were given up. */
  abandoned = 0;
  /** The latest first. */
  #unfinished: PartialFrame[] = [];

  /** The frames that have arrived in part. */
  get held(): readonly { readonly hash: bigint; readonly size: number }[] {
    return this.#unfinished;
  }

  /** Returns the frame, if this piece completes one. Pieces may come in any order. */
  add(
    { hash, total, offset, bytes }: Pick<Piece, "hash" | "total" | "offset" | "bytes">,
    now: number,
  ): Uint8Array | undefined {
    const whole = offset === 0 && bytes.length === total;
    if (whole && this.#unfinished.length === 0) return bytes;
    const known = this.#unfinished.find((each) => each.hash === hash && each.total === total);
    const frame = known ?? new PartialFrame(hash, total);
    const others = this.#unfinished.filter((other) => other !== frame);
    this.#unfinished = others.filter((other) => now - other.lastPiece <= transferLife);
    this.abandoned += others.length - this.#unfinished.length;
    if (whole) return bytes;
    if (total <= maxFrameBytes && offset + bytes.length <= total) {
      frame.add(offset, bytes);
      frame.lastPiece = now;
      if (frame.size === total) return frame.parts.finish();
    }
    if (frame.size + frame.aheadBytes > 0) this.#unfinished.unshift(frame);
    this.abandoned += this.#unfinished.splice(maxHeld).length;
    return undefined;
  }
}
