import type { MirrorbusError } from "../errors.js";
import type { MapValue } from "./packed.js";

/** What came of a mutation. One whose fate is unknown may have run, and is not sent again. */
export type Outcome =
  | { readonly fate: "confirmed"; readonly result: MapValue | undefined }
  | { readonly fate: "rejected"; readonly reason: MirrorbusError }
  | { readonly fate: "unknown" };
