// A TCP proxy on loopback that makes a link narrow, long, silent or cut.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import type { AddressInfo, Socket } from "node:net";
import type { Scope } from "./programs.js";

const segmentBytes = 1400;

/** One direction of the link, which all connections share. */
class Way {
  /** Bytes a second. A change applies to what is already waiting. */
  rate = Infinity;
  /** How many have crossed. */
  bytes = 0;
  readonly #waiting: { to: Socket; data?: Buffer }[] = [];
  readonly #travelling: { to: Socket; data?: Buffer; due: number }[] = [];
  #freeAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly delay: () => number) {}

  /** With no data, the end of the connection. */
  add(to: Socket, data?: Buffer): void {
    if (this.#waiting.length === 0) this.#freeAt = Math.max(this.#freeAt, performance.now());
    this.#waiting.push({ to, data });
    this.#move();
  }

  #move(): void {
    const now = performance.now();
    let next = Infinity;
    for (let first; (first = this.#waiting.at(0));) {
      const { to, data } = first;
      const part = data?.subarray(0, this.rate === Infinity ? data.length : segmentBytes);
      const sentAt = this.#freeAt + (to.destroyed ? 0 : (1000 * (part?.length ?? 0)) / this.rate);
      if (sentAt > now) {
        next = sentAt;
        break;
      }
      this.#freeAt = sentAt;
      this.#travelling.push({ to, data: part, due: sentAt + this.delay() });
      first.data = data?.subarray(part?.length);
      if (!first.data?.length) this.#waiting.shift();
    }
    for (let first; (first = this.#travelling.at(0)) && first.due <= now;) {
      this.#travelling.shift();
      if (first.to.destroyed) continue;
      this.bytes += first.data?.length ?? 0;
      if (first.data) first.to.write(first.data);
      else first.to.end();
    }
    next = Math.min(next, this.#travelling.at(0)?.due ?? next);
    clearTimeout(this.#timer);
    if (next === Infinity) return;
    this.#timer = setTimeout(() => {
      this.#move();
    }, next - now).unref();
  }
}

export class LinkProxy {
  url = "";
  /** In milliseconds. */
  roundTrip = 0;
  /** The round trips before a connection's first byte can leave: 1 for TCP, and 2 more for TLS. */
  handshakes = 1;
  /** Changes a connection's first bytes, which hold its HTTP request. */
  rewrite = (head: string) => head;
  connections = 0;
  readonly up = new Way(() => this.roundTrip / 2);
  readonly down = new Way(() => this.roundTrip / 2);
  readonly #sockets = new Set<Socket>();
  readonly #silenced = new WeakSet<Socket>();
  #state: "open" | "silent" | "cut" = "open";

  async start(scope: Scope, target: string): Promise<this> {
    const server = createServer({ noDelay: true }, (near) => {
      this.#accept(near, Number(new URL(target).port));
    });
    scope.after(() => {
      server.close();
      this.cut();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return this;
  }

  /** Resets every connection, and new ones too. */
  cut(): void {
    this.#state = "cut";
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Nothing more crosses any connection that is open, or that opens before `mend`. */
  silence(): void {
    this.#state = "silent";
    for (const socket of this.#sockets) this.#silenced.add(socket);
  }

  mend(): void {
    this.#state = "open";
  }

  #accept(near: Socket, port: number): void {
    this.#track(near);
    if (this.#state === "cut") near.destroy();
    if (this.#state !== "open") return;
    this.connections++;
    setTimeout(() => {
      if (near.destroyed || this.#silenced.has(near)) return;
      const far = this.#track(connect({ port, host: "127.0.0.1", noDelay: true }));
      this.#join(near, far, this.up, this.rewrite);
      this.#join(far, near, this.down);
    }, this.handshakes * this.roundTrip).unref();
  }

  #track(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket.on("error", () => undefined).on("close", () => this.#sockets.delete(socket));
  }

  #join(from: Socket, to: Socket, way: Way, rewrite?: (head: string) => string): void {
    from.on("data", (data) => {
      if (rewrite) data = Buffer.from(rewrite(data.toString("latin1")), "latin1");
      rewrite = undefined;
      if (!this.#silenced.has(from)) way.add(to, data);
    });
    from.on("close", () => {
      if (!this.#silenced.has(from)) way.add(to);
    });
  }
}
