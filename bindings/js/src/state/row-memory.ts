/** Bytes that hold rows, each of which starts at a multiple of 4. */
export class RowMemory {
  readonly bytes: Uint8Array;
  readonly words: Int32Array;
  readonly view: DataView;

  /** The size is rounded up to whole words. */
  constructor(size: number) {
    this.words = new Int32Array(Math.ceil(size / 4));
    this.bytes = new Uint8Array(this.words.buffer);
    this.view = new DataView(this.words.buffer);
  }
}
