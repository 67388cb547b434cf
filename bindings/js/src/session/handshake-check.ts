// Finds out why a WebSocket handshake failed, where the platform's WebSocket does not say.
import { MirrorbusError, unavailable } from "../base/errors.js";

const patience = 15_000;

/** Under a test runner, the platform's errors are of another realm, and fail `instanceof`. */
const membersOf = (error: unknown) => Object(error) as Partial<AggregateError>;

/** The innermost cause. Node wraps those of `fetch`, and of a name with several addresses. */
export function describe(error: unknown): string {
  const { errors, cause, message } = membersOf(error);
  if (Array.isArray(errors)) return errors.map(describe).join(", ");
  return cause ? describe(cause) : (message ?? String(error)).trim();
}

export function errorOfStatus(status: number): MirrorbusError {
  const advice =
    status === 404 || (status >= 200 && status < 400)
      ? ": the path must lead to the broker's /ws, through a proxy that passes WebSockets on"
      : "";
  return unavailable(`it answers with HTTP status ${status}${advice}`);
}

/** Asks the same address over plain HTTP. Only a broker's own refusal is `PermissionDenied`. */
export async function checkHandshake(url: URL, abort: AbortController): Promise<MirrorbusError> {
  if (typeof fetch === "undefined") return unavailable("the WebSocket did not open");
  const target = new URL(url);
  target.protocol = url.protocol.replace("ws", "http");
  target.searchParams.set("check", "handshake");
  if ("location" in globalThis) target.searchParams.set("origin", location.origin);
  const options = { signal: abort.signal, cache: "no-store" } as const;
  const timer = setTimeout(abort.abort.bind(abort), patience);
  try {
    const response = await fetch(target, { ...options, redirect: "manual" });
    if (response.type === "opaqueredirect")
      return unavailable("it answers with an HTTP redirection");
    if (!response.headers.has("Mirrorbus-Check")) return errorOfStatus(response.status);
    if (response.ok) {
      return unavailable(
        "the broker answers HTTP there, but the WebSocket handshake failed: a proxy must pass on the Upgrade and Connection headers",
      );
    }
    const cause = (await response.text()).trim();
    return new MirrorbusError("PermissionDenied", `HTTP status ${response.status}: ${cause}`);
  } catch (error) {
    // A page may learn that another site answered, though not what.
    const answered = await fetch(target, { ...options, mode: "no-cors" }).then(
      ({ type }) => type === "opaque",
      () => false,
    );
    const cause = answered
      ? "a server other than the broker answers, with an HTTP status that only the browser's console shows: check the path and the proxy"
      : membersOf(error).cause
        ? describe(error)
        : "no server answers, or the browser forbids the connection";
    return unavailable(cause);
  } finally {
    clearTimeout(timer);
    abort.abort();
  }
}
