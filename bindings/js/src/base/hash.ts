// XXH3, by the WebAssembly module of hash-wasm. That package's own wrapper needs a promise for each
// seed and an allocation for each hash, so build.js takes the module out of it.
import { viewOf } from "./bytes.js";
import { xxh3Module } from "../generated/xxh3.js";

interface Exports {
  memory: WebAssembly.Memory;
  Hash_GetBuffer(): number;
  Hash_Init(): void;
  Hash_Update(size: number): void;
  Hash_Final(): void;
}

const bufferBytes = 16384;
const wasm = new WebAssembly.Instance(
  new WebAssembly.Module(Uint8Array.from(atob(xxh3Module), (letter) => letter.charCodeAt(0))),
).exports as unknown as Exports;
// The seed, the input and the big-endian result all pass through this.
const buffer = new Uint8Array(wasm.memory.buffer, wasm.Hash_GetBuffer(), bufferBytes);
const bufferWords = new Int32Array(buffer.buffer, buffer.byteOffset, bufferBytes / 4);
const bufferView = viewOf(buffer);

export function xxh3(bytes: Uint8Array, seed = 0n): bigint {
  bufferView.setBigUint64(0, seed, true);
  wasm.Hash_Init();
  for (let at = 0; at < bytes.length; at += bufferBytes) {
    const part = bytes.subarray(at, at + bufferBytes);
    buffer.set(part);
    wasm.Hash_Update(part.length);
  }
  wasm.Hash_Final();
  return bufferView.getBigUint64(0);
}

/** Hashes `size` bytes from word `from`, into the words `to` and `to + 1`. It allocates nothing. */
export function xxh3InPlace(
  words: Int32Array,
  from: number,
  size: number,
  seed: number,
  to: number,
): void {
  bufferWords[0] = seed;
  bufferWords[1] = 0;
  wasm.Hash_Init();
  while (size > 0) {
    const part = Math.min(size, bufferBytes);
    const count = (part + 3) >> 2;
    for (let i = 0; i < count; i++) bufferWords[i] = words[from + i];
    wasm.Hash_Update(part);
    from += count;
    size -= part;
  }
  wasm.Hash_Final();
  words[to] = bufferView.getInt32(4);
  words[to + 1] = bufferView.getInt32(0);
}

export const blockBytes = 256;

/** The part of a value's block sum that comes from the blocks `first` up to `end`. */
export function blockSum(value: Uint8Array, first = 0, end = Infinity): bigint {
  // The halves are summed apart, in numbers that doubles hold exactly.
  let low = 0;
  let high = 0;
  for (let i = first; i < end && i * blockBytes < value.length; i++) {
    const block = value.subarray(i * blockBytes, (i + 1) * blockBytes);
    bufferWords[0] = bufferWords[1] = 0;
    wasm.Hash_Init();
    buffer.set(block);
    wasm.Hash_Update(block.length);
    wasm.Hash_Final();
    const sum = low + bufferView.getUint32(4) * (2 * i + 1);
    low = sum >>> 0;
    high = (high + (sum - low) / 2 ** 32 + Math.imul(bufferView.getInt32(0), 2 * i + 1)) | 0;
  }
  return (BigInt(high >>> 0) << 32n) | BigInt(low);
}
