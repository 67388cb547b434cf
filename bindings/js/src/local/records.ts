// What the local store keeps. Users' pending edits are in this form, so it changes only by addition.
import type { Identity } from "../session/identity.js";
import type { Withdrawal } from "../writes/logged-write.js";
import type { Snapshot } from "./snapshot.js";

/** A slot's writes have rising keys, in the order of the log. */
export interface SlotHead extends Identity {
  log: bigint | undefined;
  taken: bigint;
  held: boolean;
  /** Whose the pending writes are, if a record has named a user. */
  user?: string | undefined;
  /** The verified state whose record gave `log` and `taken`. */
  epoch: bigint;
  commit: bigint;
  /** Writes up to this key may have been sent. */
  sentThrough: number;
  /** Writes up to this key are confirmed, and are kept only until the stored state has them. */
  confirmedThrough: number;
  pending: number;
  /** When a mirror last had this slot as its own, in milliseconds since 1970. */
  usedAt: number;
}

export interface StoredWrite {
  name: string;
  mutation: boolean;
  fields: Uint8Array;
  latest: string | undefined;
  /** `made` is in milliseconds since 1970. */
  deadline: { made: number; timeout: number } | undefined;
  withdrawn: Withdrawal | undefined;
}

export interface StoredState {
  snapshot: Snapshot;
  /** It includes the slot's confirmed writes up to this key. */
  through: number;
}
