// The bus's token.
import { toUtf8 } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { SecretSource } from "./secret-source.js";

/** A callback is asked at each connection, and again before its token expires. */
export type Token = string | (() => string | Promise<string>);

const maxTokenBytes = 8192;

/** A token that was read from a file often ends in a newline. */
function checked(token: unknown): string {
  if (typeof token !== "string") throw invalid(`a token is a string, not ${typeof token}`);
  if (toUtf8(token.trim()).length > maxTokenBytes) throw invalid("a token has at most 8,192 bytes");
  return token.trim();
}

export class SessionToken extends SecretSource<string> {
  constructor(token: Token, wake: () => void) {
    super("token", checked, token, wake);
  }

  get given(): boolean {
    return this.fixed !== "";
  }
}
