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

export interface MirrorStats {
  frames: number;
  bytes: number;
  framesLost: number;
  framesRefused: number;
  framesDropped: number;
  framesAbandoned: number;
  staleRefs: number;
  divergences: number;
  baselines: number;
  repairs: number;
  rangeRepairs: number;
}
