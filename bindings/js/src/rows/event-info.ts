/** Where and when an event was emitted. */
export interface EventInfo {
  readonly cell: bigint;
  /** As in the commit that emitted it. The mirror may be at a later one. */
  readonly commit: bigint;
  readonly tick: bigint;
  readonly time: bigint;
  /** In milliseconds. */
  readonly lifetime: number | undefined;
}
