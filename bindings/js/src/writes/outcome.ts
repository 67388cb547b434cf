import { fromUtf8, noBytes, Reader, viewOf } from "../base/bytes.js";
import { errorFromWire, type MirrorbusError } from "../base/errors.js";
import { tryUnpack, type MapValue } from "./packed-value.js";

/** What came of a write. */
export type Outcome =
  | { readonly fate: "confirmed"; readonly result: MapValue | undefined }
  | {
      /** It changed nothing, and never will. */
      readonly fate: "rejected";
      readonly reason: MirrorbusError;
      /** A later write with the same `latest` key took its place. */
      readonly replaced?: true;
    }
  /** It may have run, and is not sent again. */
  | { readonly fate: "unknown" }
  /** The mirror ended first. The write waits in the local store, for the next mirror to use that. */
  | { readonly fate: "stored" };

/** An outcome as a client's record holds it. @internal */
export interface PackedOutcome {
  readonly code: number;
  readonly body: Uint8Array;
}

/** By number. @internal */
export function readPackedOutcomes(
  bytes: Uint8Array | null | undefined,
): Map<bigint, PackedOutcome> {
  const outcomes = new Map<bigint, PackedOutcome>();
  try {
    for (const reader = new Reader(bytes ?? noBytes); !reader.done;) {
      const number = viewOf(reader.take(8)).getBigUint64(0, true);
      outcomes.set(number, { code: reader.varint(), body: reader.take(reader.varint()) });
    }
  } catch {
    // The outcomes before the malformed one still count.
  }
  return outcomes;
}

/** @internal */
export const outcomeOf = ({ code, body }: PackedOutcome): Outcome =>
  code === 0
    ? { fate: "confirmed", result: tryUnpack(body) }
    : { fate: "rejected", reason: errorFromWire(code, fromUtf8(body)) };
