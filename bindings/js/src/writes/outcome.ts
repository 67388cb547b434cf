import type { MirrorbusError } from "../base/errors.js";
import type { MapValue } from "./packed-value.js";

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
