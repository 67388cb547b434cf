import type { EntityType } from "../schema/entity-type.js";
import type { Tier } from "../state/tiers.js";
import type { Credential } from "../session/subscription-credential.js";

export interface SubscribeOptions {
  /** The topic must have at least one. With none, the mirror reads the publisher's. */
  types?: readonly EntityType<unknown>[];
  /** After a lost frame, keep the last verified commit until the catch-up arrives. */
  holdOnGap?: boolean;
  /** The most frames a second, each holding all that changed. */
  maxRate?: number;
  /** The cells to see at first; by default all that are not private. */
  view?: Iterable<bigint | number>;
  /** In its place: the tiers to see at first. */
  tiers?: Iterable<Tier>;
  /** Join the authority's lobby, which allows `send` and `mutate`. It implies `holdOnGap`. */
  join?: boolean;
  /** The secret behind the client id: 16 to 256 bytes, and by default random. */
  token?: string | Uint8Array;
  /** Allows `map`, and implies `join`. */
  maps?: boolean;
  /** For an authority that admits its subscribers. A refusal pauses the mirror, with its edits kept. */
  credential?: Credential;
  /**
   * Keeps the pending writes, the token and the last verified state through a reload or a crash.
   * It names an IndexedDB database in a page, and a folder in Node. Give each user their own.
   */
  localStore?: string;
}
