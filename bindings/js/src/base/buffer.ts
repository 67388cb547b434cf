import { ByteBuffer } from "flatbuffers";
import { demand } from "./errors.js";

const outside = "a FlatBuffer points outside itself";

/** FlatBuffers has no verifier for JavaScript, so each read is checked. All others use these. */
export class CheckedBuffer extends ByteBuffer {
  override readUint8(at: number): number {
    demand(at >= 0 && at < this.capacity(), outside);
    return super.readUint8(at);
  }

  override readUint16(at: number): number {
    demand(at >= 0 && at + 2 <= this.capacity(), outside);
    return super.readUint16(at);
  }

  override readInt32(at: number): number {
    demand(at >= 0 && at + 4 <= this.capacity(), outside);
    return super.readInt32(at);
  }

  override __vector_len(at: number): number {
    const length = super.__vector_len(at);
    demand(length >= 0 && this.__vector(at) + length <= this.capacity(), outside);
    return length;
  }
}

/** The elements of a FlatBuffers vector. */
export function listOf<T>(length: number, element: (index: number) => T | null): T[] {
  const list: T[] = [];
  for (let i = 0; i < length; i++) list.push(element(i) as T);
  return list;
}
