import type { MapValue } from "../writes/packed-value.js";

export interface MapChange {
  readonly kind: "added" | "updated" | "removed";
  readonly map: string;
  readonly key: string;
  /** Either may also be missing because it is a lazy value that the mirror does not hold. */
  readonly before: MapValue | undefined;
  readonly after: MapValue | undefined;
  /** Who made the change, unless the authority did or it is not known. */
  readonly client: bigint | undefined;
}
