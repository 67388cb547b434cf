// How recent a state is. Times are in milliseconds, on a monotonic clock that runs in sleep too.

export interface Freshness {
  /** When the state was last known to be its publisher's newest. */
  readonly asOf?: number;
  /** The publisher's time since 1970, less our time. */
  readonly publisherAhead?: number;
}

/** Takes in later news of the same state, or that of a newer one. */
export function updated(old: Freshness, news: Freshness): Freshness {
  return {
    asOf: (news.asOf ?? -Infinity) > (old.asOf ?? -Infinity) ? news.asOf : old.asOf,
    publisherAhead: news.publisherAhead ?? old.publisherAhead,
  };
}
