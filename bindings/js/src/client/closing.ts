// Closes a subscription once its writes are settled, or have stopped making progress.
import { invalid, MirrorbusError } from "../base/errors.js";
import type { Outcome } from "../writes/outcome.js";
import { PendingWrite } from "../writes/pending-write.js";
import { until } from "../base/listeners.js";
import type { LocalStore } from "./local-store.js";
import type { MirrorCore } from "./mirror-core.js";

export interface CloseOptions {
  /** The milliseconds without progress after which it stops waiting. By default 3,000. */
  linger?: number;
}

export type UnconfirmedWrite = PendingWrite & { readonly outcome: Outcome };

export interface CloseReport {
  /** The writes that were pending when closing began, and did not end confirmed or replaced. */
  readonly unconfirmed: readonly UnconfirmedWrite[];
}

export function lingerOf({ linger = 3000 }: CloseOptions): number {
  if (!(linger >= 0)) throw invalid("linger is a number of milliseconds, zero or more");
  return linger;
}

/** Whether waiting could settle anything. */
const mayProgress = ({ writes, state }: MirrorCore) =>
  writes.pending.length > 0 && !writes.held && state !== "failed" && state !== "paused";

async function waitWhileProgressing(core: MirrorCore, linger: number): Promise<void> {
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
export async function close(
  core: MirrorCore,
  linger: number,
  keeper: LocalStore | undefined,
): Promise<CloseReport> {
  core.writes.closing = true;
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
  await keeper?.done;
  return {
    unconfirmed: core.writes.unconfirmed.map(([write, outcome]) =>
      Object.assign(new PendingWrite(write), { outcome }),
    ),
  };
}
