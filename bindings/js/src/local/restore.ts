// Reads what a slot holds into the forms that a mirror starts from.
import { random64 } from "../base/bytes.js";
import type { CollectionSet } from "../rows/collection-set.js";
import type { Identity } from "../session/identity.js";
import type { Store } from "../state/store.js";
import type { CommitInfo } from "../sync/status.js";
import type { LogPosition } from "../writes/input-log.js";
import type { SlotHead } from "./records.js";
import type { OwnSlot } from "./slot-choice.js";
import { removePrivateRows, storeOf } from "./snapshot.js";

export interface RestoredState {
  store: Store;
  commit: CommitInfo;
}

/** Nothing if the state is damaged, or its types no longer match the program's. */
export function restoreState(
  { state, borrowed }: OwnSlot,
  contents: CollectionSet,
): RestoredState | undefined {
  if (!state) return undefined;
  try {
    const store = storeOf(state.snapshot);
    contents.check(store.types);
    if (borrowed) removePrivateRows(store);
    return { store, commit: state.snapshot.commit };
  } catch {
    return undefined;
  }
}

/**
 * A log with nothing under way starts anew, under another opener: its last run may have let the
 * authority drop the record, and a state that still shows that record must not mislead it.
 */
export function restoreLog(head: SlotHead): { identity: Identity; position: LogPosition } {
  const { token, opener, claimed, log, taken, held } = head;
  return head.sentThrough > head.confirmedThrough
    ? { identity: { token, opener, claimed }, position: { id: log, taken, held } }
    : {
        identity: { token, opener: token.length > 0 ? random64() : 0n, claimed },
        position: { id: undefined, taken: 0n, held },
      };
}
