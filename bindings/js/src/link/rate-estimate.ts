// The bytes a second that the uplink delivers, from when the broker says that it read each message.

/** A sample covers one or two spans of this length, which evens out when the peer happens to read. */
const span = 100;
const leastTimeToLower = 50;
const timeNoise = 0.5;
/** The least delay includes the time of a message of at least this size. */
const smallMessageBytes = 256;
/** A shaper lets a burst through at any speed, so a flight vouches for only this many like it. */
const mostGrowth = 32;
const leastRoundTrip = 2;

/** The messages that one ack covers. Times are in milliseconds, on the peer's clock. */
export interface Sample {
  bytes: number;
  /** The most that was in flight when one of the acked messages left. */
  flight: number;
  /** The size of the message that gave the least delay. That delay includes the time to send it. */
  timedBytes: number;
  /** The last message's round trip. */
  roundTrip: number;
  /** When the first would have arrived, had it been small and alone. */
  earliest: number;
  /** When the last message arrived. */
  arrival: number;
  queued: boolean;
}

const emptySpan = () => ({ bytes: 0, time: 0 });

/** Any sample may raise it. Only one that waited in a queue shows the path's limit, and may lower it. */
export class RateEstimate {
  rate = 0;
  /** The flight that showed this rate. */
  flight = 0;
  /** Whether the path has ever had a queue. */
  limited = false;
  #lastArrival = -Infinity;
  #former = emptySpan();
  #latest = emptySpan();
  #freeBytes = 0;

  add(sample: Sample, roundTrip: number): void {
    if (sample.earliest >= this.#lastArrival) {
      // The path was idle.
      [this.#former, this.#latest] = [emptySpan(), emptySpan()];
      this.#freeBytes = Math.max(sample.timedBytes, smallMessageBytes);
      this.#lastArrival = sample.earliest;
    } else if (this.#latest.time >= span) {
      if (this.#former.bytes > 0) this.#freeBytes = 0;
      [this.#former, this.#latest] = [this.#latest, emptySpan()];
    }
    this.#latest.bytes += sample.bytes;
    this.#latest.time += Math.max(0, sample.arrival - this.#lastArrival);
    this.#lastArrival = Math.max(this.#lastArrival, sample.arrival);

    const bytes = this.#former.bytes + this.#latest.bytes;
    const time = this.#former.time + this.#latest.time + timeNoise;
    const measured = Math.max((bytes - this.#freeBytes) / time, bytes / (time + roundTrip));
    const credible =
      1000 * Math.min(measured, (mostGrowth * sample.flight) / Math.max(roundTrip, leastRoundTrip));
    const lowers = sample.queued && time >= leastTimeToLower;
    this.limited ||= lowers;
    const carried = (1000 * sample.flight) / (sample.roundTrip + timeNoise);
    this.rate = lowers ? credible : Math.max(this.rate, credible, carried);
    this.flight = lowers ? sample.flight : Math.max(this.flight, sample.flight);
  }
}
