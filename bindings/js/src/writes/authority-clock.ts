// A lower bound on the authority's clock, from the readings in this client's record. A deadline
// that is put in those terms can come early, but never late.

const maxSampleAge = 60_000;
/** The least that the authority's clock advances, in microseconds for each of our milliseconds. */
const slowestRate = 999;
/** An answer that takes this much longer than two round trips has waited somewhere. */
const answerSlack = 250;

/** Times are in milliseconds of our own monotonic clock. */
export class AuthorityClock {
  /** A reading has been asked for, and has not come. */
  asking = false;
  #epoch = 0n;
  #lastReading: bigint | undefined;
  #lastSeenAt = -Infinity;
  #sample: { clock: bigint; seenAt: number } | undefined;
  /** Until when an answer counts as prompt. Nothing if none has been asked for since `forget`. */
  #promptUntil: number | undefined;
  #hadLateAnswer = false;

  onAsked(now: number, roundTrip: number): void {
    if (!this.asking) this.#promptUntil = now + answerSlack + 2 * roundTrip;
    this.asking = true;
  }

  /** Takes a verified state's `ClientRecord.clock`. One that has not changed may be of any age. */
  observe(epoch: bigint, clock: bigint | undefined, now: number): void {
    const last = epoch === this.#epoch ? this.#lastReading : undefined;
    if (epoch !== this.#epoch) this.forget();
    this.#epoch = epoch;
    this.#lastReading = clock;
    if (clock === undefined) this.asking = false;
    // Before it has asked, a new reading is one from before an outage.
    if (this.#promptUntil === undefined) return;
    if (last === undefined || clock === undefined || clock === last) return;
    const tooOld = now - (this.#sample?.seenAt ?? -Infinity) > maxSampleAge;
    if (tooOld || clock > this.boundAt(now)) this.#sample = { clock, seenAt: now };
    // A late answer would make deadlines early by its delay, so it is worth one more question.
    this.#hadLateAnswer = this.asking && now > this.#promptUntil && !this.#hadLateAnswer;
    if (!this.#hadLateAnswer) this.#lastSeenAt = now;
    this.asking = false;
  }

  forget(): void {
    this.#sample = this.#promptUntil = undefined;
    this.asking = this.#hadLateAnswer = false;
    this.#lastSeenAt = -Infinity;
  }

  get epoch(): bigint {
    return this.#epoch;
  }

  isKnown(now: number): boolean {
    return now - this.#lastSeenAt <= maxSampleAge;
  }

  /** In microseconds. */
  boundAt(time: number): bigint {
    const sample = this.#sample;
    return sample ? sample.clock + BigInt(Math.floor(slowestRate * (time - sample.seenAt))) : 0n;
  }
}
