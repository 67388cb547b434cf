import { Builder } from "flatbuffers";

/** The generated `pack` writes every vector. This leaves the empty ones out, as C++ does. */
class SparseBuilder extends Builder {
  #empty = false;

  override startVector(size: number, count: number, alignment: number): void {
    this.#empty = count === 0;
    if (!this.#empty) super.startVector(size, count, alignment);
  }

  override endVector(): number {
    return this.#empty ? 0 : super.endVector();
  }
}

const builder = new SparseBuilder(1024);

/** The FlatBuffer is valid until the next call. */
export function pack(root: { pack(builder: Builder): number }): Uint8Array {
  builder.clear();
  builder.finish(root.pack(builder));
  return builder.asUint8Array();
}
