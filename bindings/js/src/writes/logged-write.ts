// One input or mutation, from when it is made until it is settled.

export interface WriteOptions {
  /** Its deadline, in milliseconds from now. After that it never runs. */
  timeout?: number;
  /** Only the newest write with this key matters, so it replaces one that has not been sent. */
  latest?: string;
  /** Tells the authority which moment the mirror is showing, for its hit tests. It adds 13 bytes. */
  withMoment?: boolean;
}

/** Two readings in milliseconds, since the monotonic clock may stop while a device sleeps. */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

export interface WriteDeadline {
  readonly made: Instant;
  readonly timeout: number;
}

export type Withdrawal = "Cancelled" | "DeadlineExceeded";

export interface LoggedWrite {
  readonly number: number;
  /** The mutator's, or the input type's. */
  readonly name: string;
  readonly mutation: boolean;
  readonly fields: Uint8Array;
  readonly latest: string | undefined;
  readonly deadline: WriteDeadline | undefined;
  /** It may have reached the authority, so only the authority can settle it. */
  sent: boolean;
  /** Why the authority is asked to skip it. */
  withdrawn: Withdrawal | undefined;
}

/** An input whose name starts with this is a call, and the rest is the name of its handler. */
export const callPrefix = "call:";

export const isCall = ({ mutation, name }: LoggedWrite) => !mutation && name.startsWith(callPrefix);

export const maxEntryBytes = 16384;

/** How many entries of the log it takes. */
export const entriesOf = ({ fields }: Pick<LoggedWrite, "fields">) =>
  Math.max(1, Math.ceil(fields.length / maxEntryBytes));

export const timeLeft = ({ made, timeout }: WriteDeadline, now: Instant) =>
  timeout - Math.max(now.monotonic - made.monotonic, now.wall - made.wall);
