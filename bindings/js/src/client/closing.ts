// Closes a subscription once its writes are settled, or have stopped making progress.
import { invalid, MirrorbusError } from "../errors.js";
import { PendingWrite } from "../writes/pending-write.js";
import { until } from "./listeners.js";
import type { Subscription } from "./subscription.js";

export interface CloseOptions {
  /** The milliseconds without progress after which it stops waiting. By default 3,000. */
  linger?: number;
}

export interface CloseReport {
  /** The writes that were still pending. A local store keeps them; else those not `sent` never run. */
  readonly unconfirmed: readonly PendingWrite[];
}

export function lingerOf({ linger = 3000 }: CloseOptions): number {
  if (!(linger >= 0)) throw invalid("linger is a number of milliseconds, zero or more");
  return linger;
}

/** Whether waiting could settle anything. */
const mayProgress = ({ writes, state }: Subscription) =>
  writes.pending.length > 0 && !writes.held && state !== "failed" && state !== "paused";

async function waitWhileProgressing(core: Subscription, linger: number): Promise<void> {
  // Writes go out only once the state is verified, so until then its bytes are progress too.
  const progress = () =>
    `${core.writes.progress} ${core.fragmentsTaken} ${core.state === "verified" ? 0 : core.replica.stats.bytes}`;
  try {
    while (mayProgress(core)) {
      const before = progress();
      const changed = () => progress() !== before || !mayProgress(core);
      await until(core.events.news, changed, { timeout: linger }, () => "");
    }
  } catch {
    // The time has passed with no progress.
  }
}

/** With nothing to wait for, the subscription has ended by the time that this returns. @internal */
export async function close(core: Subscription, linger: number): Promise<CloseReport> {
  core.closing = true;
  if (core.loading && core.writes.pending.length > 0)
    await until(
      core.events.news,
      () => !core.loading || core.state === "failed",
      {},
      () => "",
    );
  if (linger > 0 && mayProgress(core)) await waitWhileProgressing(core, linger);
  core.leave(new MirrorbusError("Cancelled", "the mirror is closed"));
  await core.ended;
  return { unconfirmed: core.writes.unconfirmed.map((write) => new PendingWrite(write)) };
}
