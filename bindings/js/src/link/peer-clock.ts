// How the broker's monotonic clock relates to ours, from the quickest recent message each way.
import type { Freshness } from "../sync/freshness.js";

const leastPeriod = 10_000;
const roundTripsPerPeriod = 20;
const mostRoundTrip = 30_000;
const delayNoise = 3;

/** Envelopes have microseconds, where 0 stands for none. */
export const toWireTime = (time: number) => BigInt(Math.max(1, Math.round(time * 1000)));
export const fromWireTime = (micros: bigint) => Number(micros) / 1000;

/** The least delay of this period and of the one before. */
class LeastDelay {
  former = Infinity;
  latest = Infinity;

  get least(): number {
    return Math.min(this.former, this.latest);
  }

  /** Returns how much longer the message took than the quickest. */
  add(delay: number): number {
    this.latest = Math.min(this.latest, delay);
    return delay - this.least;
  }

  startPeriod(): void {
    if (this.latest !== Infinity) [this.former, this.latest] = [this.latest, Infinity];
  }
}

/**
 * A delay is a message's arrival on its receiver's clock, less its departure on its sender's. It
 * includes the offset between the clocks, which cancels in a round trip. Times are in milliseconds.
 */
export class PeerClock {
  readonly outbound = new LeastDelay();
  readonly inbound = new LeastDelay();
  /** Old delays are forgotten a period at a time, since clocks drift and routes change. */
  periodEnd: number;

  constructor(now: number) {
    this.periodEnd = now + leastPeriod;
  }

  get known(): boolean {
    return this.outbound.least + this.inbound.least !== Infinity;
  }

  /** With no queue on the way. Zero until it is known. */
  get leastRoundTrip(): number {
    const sum = this.outbound.least + this.inbound.least;
    return this.known ? Math.max(0, Math.min(sum, mostRoundTrip)) : 0;
  }

  /** No message of this period was as quick as before, and the cause may be our own queue. */
  get needsEmptyPath(): boolean {
    const { former, latest } = this.outbound;
    return latest !== Infinity && latest - former > delayNoise + this.leastRoundTrip / 16;
  }

  startPeriod(now: number): void {
    this.outbound.startPeriod();
    this.inbound.startPeriod();
    this.periodEnd = now + Math.max(leastPeriod, roundTripsPerPeriod * this.leastRoundTrip);
  }

  /** Puts `as_of` and `clock` on a clock that is `asleep` ahead of ours, to within half a round trip. */
  freshness(asOf: bigint, clock: bigint, now: number, asleep: number): Freshness {
    if (!this.known) return {};
    const peerAhead = (this.outbound.least - this.inbound.least) / 2;
    return {
      asOf: asOf === 0n ? undefined : Math.min(fromWireTime(asOf) - peerAhead, now) + asleep,
      publisherAhead: clock === 0n ? undefined : fromWireTime(clock) + peerAhead - asleep,
    };
  }
}
