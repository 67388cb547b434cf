const codes = [
  "Ok",
  "Cancelled",
  "Unknown",
  "InvalidArgument",
  "DeadlineExceeded",
  "NotFound",
  "AlreadyExists",
  "PermissionDenied",
  "ResourceExhausted",
  "FailedPrecondition",
  "Aborted",
  "OutOfRange",
  "Unimplemented",
  "Internal",
  "Unavailable",
  "DataLoss",
  "Unauthenticated",
] as const;

/** The names of `absl::StatusCode`, which are also gRPC's. */
export type StatusCode = (typeof codes)[number];

export class MirrorbusError extends Error {
  override readonly name = "MirrorbusError";
  constructor(
    readonly code: StatusCode,
    message: string,
  ) {
    super(message);
  }
}

export function errorFromWire(code: number, message: string): MirrorbusError {
  return new MirrorbusError(code > 0 && code < codes.length ? codes[code] : "Unknown", message);
}

export const invalid = (message: string) => new MirrorbusError("InvalidArgument", message);
export const unavailable = (message: string) => new MirrorbusError("Unavailable", message);
export const wrongState = (message: string) => new MirrorbusError("FailedPrecondition", message);

/** For bytes from the network. */
export function demand(condition: unknown, message: string): asserts condition {
  if (!condition) throw new MirrorbusError("DataLoss", message);
}

export function asDataLoss(error: unknown): MirrorbusError {
  return error instanceof MirrorbusError ? error : new MirrorbusError("DataLoss", String(error));
}
