// A lower bound on the authority's clock, from the readings in this client's record. A deadline
// that is put in those terms can come early, but never late.

const maxSampleAge = 60_000;
/** The least that the authority's clock advances, in microseconds for each of our milliseconds. */
const slowestRate = 999;

export class AuthorityClock {
  #epoch = 0n;
  #lastReading: bigint | undefined;
  #lastSeenAt = -Infinity;
  #sample: { clock: bigint; seenAt: number } | undefined;

  /** Takes a verified state's `ClientRecord.clock`. One that has not changed may be of any age. */
  observe(epoch: bigint, clock: bigint | undefined, now: number): void {
    const last = epoch === this.#epoch ? this.#lastReading : undefined;
    if (epoch !== this.#epoch) this.forget();
    this.#epoch = epoch;
    this.#lastReading = clock;
    if (last === undefined || clock === undefined || clock === last) return;
    const tooOld = now - (this.#sample?.seenAt ?? -Infinity) > maxSampleAge;
    if (tooOld || clock > this.boundAt(now)) this.#sample = { clock, seenAt: now };
    this.#lastSeenAt = now;
  }

  forget(): void {
    this.#sample = undefined;
    this.#lastSeenAt = -Infinity;
  }

  get epoch(): bigint {
    return this.#epoch;
  }

  isKnown(now: number): boolean {
    return now - this.#lastSeenAt <= maxSampleAge;
  }

  /** In microseconds, at a time of our own monotonic clock. */
  boundAt(time: number): bigint {
    const sample = this.#sample;
    return sample ? sample.clock + BigInt(Math.floor(slowestRate * (time - sample.seenAt))) : 0n;
  }
}
