// What a mirror says about itself. docs/reference/guarantees.md explains each state.

export type MirrorState =
  "connecting" | "absent" | "verified" | "repairing" | "stale" | "paused" | "failed";
export type RepairMethod = "delta" | "ranges" | "baseline";

export interface CommitInfo {
  /** 0 before the first commit. */
  readonly number: bigint;
  readonly tick: bigint;
  readonly digest: bigint;
  /** Microseconds since 1970, on the publisher's clock. */
  readonly time: bigint;
}

/** Where one tier of a mirror is. */
export interface TierStatus {
  /** The commit whose state it holds. */
  readonly commit: CommitInfo;
  /** In milliseconds, as `Mirror.age`. */
  readonly age: number;
}

export class MirrorStats {
  frames = 0;
  bytes = 0;
  framesLost = 0;
  framesRefused = 0;
  framesDropped = 0;
  framesAbandoned = 0;
  staleRefs = 0;
  divergences = 0;
  baselines = 0;
  repairs = 0;
  rangeRepairs = 0;
}
