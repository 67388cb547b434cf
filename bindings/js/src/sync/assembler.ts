import { Writer } from "../bytes.js";

export interface Piece {
  number: bigint;
  request: number;
  offset: number;
  total: number;
}

const maxFrameBytes = 2 ** 30;

/** Puts one channel's frames together. */
export class Assembler {
  #open: { first: Piece; parts: Writer; size: number } | undefined;

  /** The frame, if this piece ends one. */
  add(piece: Piece, bytes: Uint8Array): Uint8Array | undefined {
    if (piece.offset === 0) {
      this.#open = undefined;
      if (bytes.length === piece.total) return bytes;
      if (piece.total <= maxFrameBytes) this.#open = { first: piece, parts: new Writer(), size: 0 };
    }
    const open = this.#open;
    if (open?.size !== piece.offset) return undefined;
    const { number, request, total } = open.first;
    if (piece.number !== number || piece.request !== request || piece.total !== total)
      return undefined;
    open.parts.add(bytes);
    open.size += bytes.length;
    if (open.size < total) return undefined;
    this.#open = undefined;
    return open.size === total ? open.parts.finish() : undefined;
  }
}
