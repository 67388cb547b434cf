// Reads the bit codes of docs/reference/protocol-frames.md.
import { demand } from "./errors.js";

const cutShort = "a group is cut short";

/** Past the end, `bits` gives zeros. `finish` then throws. */
export class BitReader {
  #at: number;
  /** How many bits of the byte at `#at` have been read. */
  #shift = 0;

  constructor(
    private readonly bytes: Uint8Array,
    at: number,
  ) {
    this.#at = at;
  }

  /** Negative once it has passed the end. */
  get bitsLeft(): number {
    return (this.bytes.length - this.#at) * 8 - this.#shift;
  }

  /** Another reader, at the same bit. */
  fork(): BitReader {
    const other = new BitReader(this.bytes, this.#at);
    other.#shift = this.#shift;
    return other;
  }

  skip(width: number): void {
    const end = this.#shift + width;
    this.#at += end >> 3;
    this.#shift = end & 7;
  }

  /** Up to 32 bits, as a signed 32-bit integer. */
  bits(width: number): number {
    const low = width > 24 ? this.#few(16) : 0;
    return width > 24 ? low | (this.#few(width - 16) << 16) : this.#few(width);
  }

  rice(low: number): number {
    return this.#zeros() * ((1 << low) >>> 0) + this.bits(low);
  }

  /** It is exact below 2^53. */
  golomb(low: number): number {
    const zeros = this.#zeros();
    demand(zeros <= 32, "a number has over 32 bits");
    const high = (zeros === 32 ? 2 ** 32 : (1 << zeros) >>> 0) + (this.bits(zeros) >>> 0) - 1;
    return high * ((1 << low) >>> 0) + this.bits(low);
  }

  /** Reads the padding, and returns the offset of the next byte. */
  finish(): number {
    demand(this.bits(-this.#shift & 7) === 0, "a group's padding is not zero");
    demand(this.bitsLeft >= 0, cutShort);
    return this.#at;
  }

  /** The next 24 bits, and perhaps more. */
  #peek(): number {
    const { bytes } = this;
    const at = this.#at;
    let word = 0;
    if (at + 4 <= bytes.length)
      word = bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
    else for (let i = at; i < bytes.length; i++) word |= bytes[i] << (8 * (i - at));
    return word >> this.#shift;
  }

  #few(width: number): number {
    const value = this.#peek() & ((1 << width) - 1);
    this.skip(width);
    return value;
  }

  /** Counts the zeros before a one, and reads both. */
  #zeros(): number {
    for (let count = 0; ; count += 24) {
      const word = this.#peek() & 0xffffff;
      if (word !== 0) {
        const zeros = 31 - Math.clz32(word & -word);
        this.skip(zeros + 1);
        return count + zeros;
      }
      this.skip(24);
      demand(this.bitsLeft > 0, cutShort);
    }
  }
}
