// Who a mirror is to the broker and the authority.
import { sha256 } from "@noble/hashes/sha2.js";
import { copyOf, noBytes, random64, randomBytes, toUtf8, viewOf } from "../base/bytes.js";
import { invalid } from "../base/errors.js";

export interface Identity {
  /** Empty unless it joins. */
  token: Uint8Array;
  opener: bigint;
  /** The topic is an application's, whose place the broker must not take. */
  claimed: boolean;
}

/** `options` are those given to `subscribe`. */
export function newIdentity(options: {
  join?: boolean;
  maps?: boolean;
  token?: string | Uint8Array;
  types?: readonly unknown[];
}): Identity {
  const { join, maps, token, types = [] } = options;
  if (!join && !maps) {
    if (token !== undefined) throw invalid("a token is for a mirror that joins");
    return { token: noBytes, opener: 0n, claimed: false };
  }
  const bytes = typeof token === "string" ? toUtf8(token) : copyOf(token ?? randomBytes(32));
  if (bytes.length < 16 || bytes.length > 256) throw invalid("a token has 16 to 256 bytes");
  // A mirror with types expects an application.
  return { token: bytes, opener: random64(), claimed: maps === true && types.length > 0 };
}

/** Another client of the same kind. */
export function renewIdentity({ claimed }: Identity): Identity {
  return { ...newIdentity({ join: true }), claimed };
}

export function clientIdOf({ token }: Identity): bigint | undefined {
  if (token.length === 0) return undefined;
  return BigInt.asUintN(62, viewOf(sha256(token)).getBigUint64(0, true));
}
