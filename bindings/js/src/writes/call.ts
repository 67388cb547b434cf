// What an application gives a call, and gets from it.
import type { MirrorbusError } from "../base/errors.js";

export interface CallOptions {
  /** The milliseconds from now after which it ends with `DeadlineExceeded`. */
  timeout: number;
}

export type CallOutcome<T> =
  /** It ran, and the mirror's verified state includes its writes. */
  | { readonly fate: "confirmed"; readonly answer: T; readonly reason?: undefined }
  | {
      /**
       * "rejected": it changed nothing in the topic, and never will. "unknown": it may have run, or
       * may still. "confirmed": it ran, but the authority answered with another type.
       */
      readonly fate: "rejected" | "unknown" | "confirmed";
      readonly answer?: undefined;
      readonly reason: MirrorbusError;
    };
