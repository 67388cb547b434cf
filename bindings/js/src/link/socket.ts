// A WebSocket to a broker's HTTP port. docs/websocket.md has the framing.
import { viewOf } from "../bytes.js";
import { demand, MirrorbusError } from "../errors.js";

export interface SocketEvents {
  opened(): void;
  received(envelope: Uint8Array, piece: Uint8Array): void;
  /** With an error if trying again is of no use. */
  closed(refusal?: MirrorbusError): void;
}

/** After `close` there are no more events. */
export interface Socket {
  send(envelope: Uint8Array): void;
  close(): void;
}

export type Dial = (events: SocketEvents) => Socket;

const refusals = new Map([
  [4401, "Unauthenticated"],
  [4403, "PermissionDenied"],
  [4400, "InvalidArgument"],
  [1009, "OutOfRange"],
] as const);

async function socketClass(): Promise<typeof WebSocket> {
  return "WebSocket" in globalThis
    ? WebSocket
    : ((await import("ws")).WebSocket as unknown as typeof WebSocket);
}

function split(data: unknown): [Uint8Array, Uint8Array] {
  demand(typeof data !== "string", "a message is text");
  const bytes = new Uint8Array(data as ArrayBuffer);
  const end = 8 + viewOf(bytes).getUint32(0, true);
  demand(end <= bytes.length, "a message is cut short");
  return [bytes.subarray(8, end), bytes.subarray(Math.ceil(end / 8) * 8)];
}

export function dial(url: string, token: string, events: SocketEvents): Socket {
  let socket: WebSocket | undefined;
  let ended = false;
  const end = (refusal?: MirrorbusError) => {
    if (ended) return;
    ended = true;
    socket?.close();
    events.closed(refusal);
  };

  socketClass()
    .then((Class) => {
      if (ended) return;
      socket = new Class(url, "mirrorbus.v1");
      socket.binaryType = "arraybuffer";
      socket.onopen = () => {
        socket?.send(token);
        if (!ended) events.opened();
      };
      socket.onmessage = ({ data }) => {
        let parts;
        try {
          parts = split(data);
        } catch {
          end();
          return;
        }
        if (!ended) events.received(...parts);
      };
      // Only Node says why a handshake failed.
      socket.onerror = (event) => {
        const forbidden = "message" in event && /response: 403$/.test(String(event.message));
        end(
          forbidden
            ? new MirrorbusError(
                "PermissionDenied",
                `${url} does not allow this origin or host name`,
              )
            : undefined,
        );
      };
      socket.onclose = ({ code, reason }) => {
        const status = refusals.get(code as 4401);
        end(
          status &&
            new MirrorbusError(status, reason || `the broker closed the connection with ${code}`),
        );
      };
    })
    .catch((error: unknown) => {
      end(new MirrorbusError("FailedPrecondition", `cannot open ${url}: ${String(error)}`));
    });

  return {
    send(envelope) {
      const message = new Uint8Array(8 + envelope.length);
      viewOf(message).setUint32(0, envelope.length, true);
      message.set(envelope, 8);
      socket?.send(message);
    },
    close() {
      ended = true;
      const closing = socket;
      closing?.close();
      // In Node, a dead peer's goodbye would keep the process for half a minute.
      if (closing && "terminate" in closing)
        setTimeout(() => {
          (closing.terminate as () => void).call(closing);
        }, 500).unref();
    },
  };
}
