// Finds a row's place by its slot. Its memory follows the places, however high the slots are.

/**
 * A hash table with a chain for each bucket. Slots that lie together have buckets that lie together,
 * so the ascending slots of a frame are found several times faster than in a Map.
 */
export class SlotIndex {
  size = 0;
  readonly #bits: number;
  // These two hold a place plus 1, or 0 at the end of a chain.
  readonly #heads: Int32Array;
  readonly #next: Int32Array;
  /** By place, or -1. */
  readonly #slots: Int32Array;

  /** For the places below `room`, which is at least 2. */
  constructor(room: number) {
    this.#bits = 32 - Math.clz32(room - 1);
    this.#heads = new Int32Array(1 << this.#bits);
    this.#next = new Int32Array(room);
    this.#slots = new Int32Array(room).fill(-1);
  }

  /** -1 if the slot is empty. */
  placeOf(slot: number): number {
    let place = this.#heads[this.#bucketOf(slot)] - 1;
    while (place >= 0 && this.#slots[place] !== slot) place = this.#next[place] - 1;
    return place;
  }

  /** In order of place. `visit` may delete. */
  forEach(visit: (slot: number, place: number) => void): void {
    const slots = this.#slots;
    for (let place = 0; place < slots.length; place++)
      if (slots[place] >= 0) visit(slots[place], place);
  }

  /** For a slot that is empty. */
  add(slot: number, place: number): void {
    const bucket = this.#bucketOf(slot);
    this.#slots[place] = slot;
    this.#next[place] = this.#heads[bucket];
    this.#heads[bucket] = place + 1;
    this.size++;
  }

  /** For a place that is in use. */
  delete(place: number): void {
    let links = this.#heads;
    let at = this.#bucketOf(this.#slots[place]);
    while (links[at] !== place + 1) {
      at = links[at] - 1;
      links = this.#next;
    }
    links[at] = this.#next[place];
    this.#slots[place] = -1;
    this.size--;
  }

  #bucketOf(slot: number): number {
    const scatter = Math.imul(slot >>> this.#bits, 0x9e3779b1) >>> (32 - this.#bits);
    return (slot + scatter) & (this.#heads.length - 1);
  }
}
