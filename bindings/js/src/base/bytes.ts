// Bytes, text and varints.
import { demand, invalid } from "./errors.js";
import { TextDecoder, TextEncoder } from "./text-codecs.js";

export const noBytes: Uint8Array = new Uint8Array(0);

const encoder = new TextEncoder();
// A byte order mark is part of the value.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export const toUtf8 = (text: string): Uint8Array => encoder.encode(text);

// By length, a list to gather the letters of a short text in.
const letterLists = Array.from({ length: 16 }, (_, length) => Array.from({ length }, () => 0));

export function fromUtf8(bytes: Uint8Array, at = 0, end = bytes.length): string {
  // For short ASCII, calling the decoder costs more than this.
  if (end - at < letterLists.length) {
    const letters = letterLists[end - at];
    let all = 0;
    for (let i = at; i < end; i++) all |= letters[i - at] = bytes[i];
    if (all < 0x80) return String.fromCharCode.apply(null, letters);
  }
  return decoder.decode(bytes.subarray(at, end));
}

/** Unlike `instanceof`, this knows the arrays of another realm: a frame, or Node around a test. */
export const isBytes = (value: unknown): value is Uint8Array =>
  ArrayBuffer.isView(value) &&
  ((value as Uint8Array)[Symbol.toStringTag] as string) === "Uint8Array";

export const viewOf = (bytes: Uint8Array) =>
  new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
/** Unlike `slice`, this copies a Node buffer too. */
export const copyOf = (bytes: Uint8Array): Uint8Array => new Uint8Array(bytes);
export const randomBytes = (size: number): Uint8Array =>
  crypto.getRandomValues(new Uint8Array(size));
export const random64 = () => viewOf(randomBytes(8)).getBigUint64(0);

export function sameBytes(a: Uint8Array | null, b: Uint8Array | null): boolean {
  if (a === b) return true;
  if (!a || a.length !== b?.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

/** For the names of topics and maps. */
export function checkName(what: string, name: string): void {
  const bytes = toUtf8(name);
  if (
    bytes.length < 1 ||
    bytes.length > 255 ||
    bytes.some((byte) => byte < 0x20 || byte === 0x7f)
  ) {
    throw invalid(`${what} has 1 to 255 bytes, and no control characters`);
  }
}

export class Reader {
  constructor(
    readonly bytes: Uint8Array,
    public at = 0,
  ) {}

  get done(): boolean {
    return this.at >= this.bytes.length;
  }

  byte(): number {
    demand(this.at < this.bytes.length, "a number is cut short");
    return this.bytes[this.at++];
  }

  varint(): number {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      const byte = this.byte();
      demand(shift < 28 || byte < 16, "a number has over 32 bits");
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value >>> 0;
    }
  }

  wideVarint(): bigint {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.byte();
      demand(shift < 63n || byte < 2, "a number has over 64 bits");
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  skip(size: number): void {
    demand(size <= this.bytes.length - this.at, "a value is cut short");
    this.at += size;
  }

  take(size: number): Uint8Array {
    this.skip(size);
    return this.bytes.subarray(this.at - size, this.at);
  }
}

export class Writer {
  readonly #parts: ArrayLike<number>[] = [];
  #size = 0;

  add(bytes: ArrayLike<number>): this {
    this.#parts.push(bytes);
    this.#size += bytes.length;
    return this;
  }

  varint(value: number): this {
    const bytes = [];
    for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
    return this.add([...bytes, value]);
  }

  sized(bytes: Uint8Array): this {
    return this.varint(bytes.length).add(bytes);
  }

  finish(): Uint8Array {
    const whole = new Uint8Array(this.#size);
    let at = 0;
    for (const part of this.#parts) {
      whole.set(part, at);
      at += part.length;
    }
    return whole;
  }
}
