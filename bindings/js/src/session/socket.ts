// A WebSocket to a broker's HTTP port. docs/reference/websocket.md has the framing.
import { viewOf } from "../base/bytes.js";
import { demand, MirrorbusError, unavailable, wrongState } from "../base/errors.js";
import type { EnvelopeT } from "../generated/wire.js";
import { readEnvelope, writeEnvelope } from "../link/envelope-codec.js";
import { describe, errorOfStatus } from "./handshake-check.js";

export interface Message {
  envelope: EnvelopeT;
  piece: Uint8Array;
  /** The size of the whole WebSocket message. */
  size: number;
}

export interface SocketEvents {
  opened(): void;
  received(message: Message): void;
  /** `Unavailable` if trying again may help. With no cause, a handshake failed and the platform hides why. */
  closed(cause: MirrorbusError | undefined): void;
}

const refusals = new Map([
  [4401, "Unauthenticated"],
  [4403, "PermissionDenied"],
  [4400, "InvalidArgument"],
  [1009, "OutOfRange"],
] as const);

/** A test runner that puts a page's globals into Node replaces `Event`, which breaks WebSockets. */
function isSimulatedPage(): boolean {
  const { process } = globalThis as { process?: { versions?: Partial<Record<string, string>> } };
  return (
    "document" in globalThis && Boolean(process?.versions?.node) && !process?.versions?.electron
  );
}

async function socketClass(): Promise<typeof WebSocket> {
  if ("WebSocket" in globalThis && !isSimulatedPage()) return WebSocket;
  // A loader that resolves packages as for a browser gives an empty one.
  const ws = (await import("ws")) as unknown as { WebSocket?: typeof WebSocket };
  return ws.WebSocket ?? WebSocket;
}

function unpack(data: unknown): Message {
  demand(typeof data !== "string", "a message is text");
  const bytes = new Uint8Array(data as ArrayBuffer);
  const end = 8 + viewOf(bytes).getUint32(0, true);
  demand(end <= bytes.length, "a message is cut short");
  const piece = bytes.subarray(Math.ceil(end / 8) * 8);
  const envelope = readEnvelope(bytes.subarray(8, end), piece.length);
  return { envelope, piece, size: bytes.length };
}

/** For an error of the `ws` package. */
function causeOf(error: unknown): MirrorbusError {
  const text = describe(error);
  const status = Number(/^Unexpected server response: (\d+)$/.exec(text)?.[1]);
  if (status === 403)
    return new MirrorbusError(
      "PermissionDenied",
      "HTTP status 403: it does not allow this origin or host name",
    );
  return status ? errorOfStatus(status) : unavailable(text);
}

/** After `close` there are no more events. */
export class Socket {
  #socket: WebSocket | undefined;
  #ended = false;

  constructor(
    url: URL,
    private readonly events: SocketEvents,
  ) {
    socketClass()
      .then((Class) => {
        if (!this.#ended) this.#listen((this.#socket = new Class(url.href, "mirrorbus.v1")));
      })
      .catch((error: unknown) => {
        this.#end(wrongState(describe(error)));
      });
  }

  sendToken(token: string): void {
    this.#socket?.send(token);
  }

  /** Returns the size of the WebSocket message. */
  send(envelope: EnvelopeT): number {
    const packed = writeEnvelope(envelope);
    const message = new Uint8Array(8 + packed.length);
    viewOf(message).setUint32(0, packed.length, true);
    message.set(packed, 8);
    this.#socket?.send(message);
    return message.length;
  }

  close(): void {
    if (this.#ended) return;
    this.#ended = true;
    const closing = this.#socket;
    closing?.close();
    // In Node, a dead peer's goodbye would keep the process for half a minute.
    if (closing && "terminate" in closing)
      setTimeout(() => {
        (closing.terminate as () => void).call(closing);
      }, 500).unref();
  }

  #end(cause: MirrorbusError | undefined): void {
    if (this.#ended) return;
    this.close();
    this.events.closed(cause);
  }

  #listen(socket: WebSocket): void {
    let open = false;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      open = true;
      if (!this.#ended) this.events.opened();
    };
    socket.onmessage = ({ data }) => {
      let message;
      try {
        message = unpack(data);
      } catch {
        this.#end(unavailable("it sent a message that is not of mirrorbus"));
        return;
      }
      if (!this.#ended) this.events.received(message);
    };
    socket.onerror = (event) => {
      // Only the `ws` package, which alone has `terminate`, says what went wrong.
      if ("terminate" in socket && "error" in event) this.#end(causeOf(event.error));
      else if (!open) this.#end(undefined);
    };
    socket.onclose = ({ code, reason }) => {
      const cause = reason || `the connection closed with code ${code}`;
      this.#end(
        open ? new MirrorbusError(refusals.get(code as 4401) ?? "Unavailable", cause) : undefined,
      );
    };
  }
}
