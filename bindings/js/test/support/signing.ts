// Signed tokens, by default of the user "ada" for the topic "room".
import { createHmac, randomBytes } from "node:crypto";

export const secret = randomBytes(24).toString("hex");

export const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");

/** `life` is in seconds. */
export function sign(life: number, claims = {}, key = secret): string {
  const exp = Math.ceil(Date.now() / 1000) + life;
  const rights = { subscribe: ["room"], write: ["room"] };
  const text = [
    { alg: "HS256", typ: "JWT" },
    { sub: "ada", exp, mirrorbus: rights, ...claims },
  ]
    .map(encode)
    .join(".");
  return `${text}.${createHmac("sha256", key).update(text).digest("base64url")}`;
}
