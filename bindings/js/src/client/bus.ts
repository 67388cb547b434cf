import { invalid, MirrorbusError } from "../base/errors.js";
import { forwardFromProxies, Handle } from "../base/handle.js";
import { BrokerSession } from "../session/broker-session.js";
import type { LinkStats } from "../link/link-stats.js";
import type { Token } from "../session/session-token.js";
import { lingerOf, type CloseOptions, type CloseReport } from "./closing.js";
import { Directory } from "./directory.js";
import { Mirror } from "./mirror.js";
import type { SubscribeOptions } from "./options.js";
import { LocalStore } from "./local-store.js";
import { MirrorCore } from "./mirror-core.js";

export interface BusOptions {
  /** A signed token or a plain one, which names the user whose rights the bus has. */
  token?: Token;
  /** After this many milliseconds of silence mirrors say stale, and the bus reconnects. By default 3,000. */
  timeout?: number;
}

function socketUrl(text: string): URL {
  const url = /^(ws|http)s?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url)
    throw invalid(
      `${text} is not the address of a broker's HTTP port, such as ws://127.0.0.1:7401`,
    );
  url.protocol = url.protocol.replace("http", "ws");
  url.hash = "";
  if (url.pathname === "/") url.pathname = "/ws";
  return url;
}

/** One connection to a broker, for any number of topics. It reconnects until it is closed. */
export class Bus extends Handle {
  static {
    forwardFromProxies(this, "Bus");
  }

  readonly #connection: BrokerSession;
  /** The mirrors that have not ended. */
  readonly #mirrors = new Map<Mirror, MirrorCore>();
  #closed: Promise<Map<Mirror, CloseReport>> | undefined;

  private constructor(connection: BrokerSession) {
    super();
    this.#connection = connection;
  }

  /** A broker that is not there yet is no error. Given several, it moves on when one is silent. */
  static viaBroker(
    urls: string | readonly string[],
    { token = "", timeout = 3000 }: BusOptions = {},
  ): Bus {
    const all = [urls].flat().map(socketUrl);
    if (all.length === 0) throw invalid("a bus needs the address of a broker");
    if (!(timeout >= 60 && timeout <= 86_400_000))
      throw invalid("a timeout is from 60 ms to a day");
    return new Bus(new BrokerSession(all, token, timeout));
  }

  /** Why it is not connected, with the endpoint; or why its token could not be renewed. */
  get error(): MirrorbusError | undefined {
    return this.#connection.error;
  }

  /** What it has measured of its connection. */
  get link(): LinkStats {
    return Object.assign({}, this.#connection.stats);
  }

  /** Replaces the token or its callback. Paused mirrors go on, with their edits. */
  setToken(token: Token): void {
    this.#connection.setToken(token);
  }

  subscribe(topic: string, options: SubscribeOptions = {}): Mirror {
    if (this.#closed) throw new MirrorbusError("Cancelled", "the bus is closed");
    const connection = this.#connection;
    const add = (more: SubscribeOptions = {}) =>
      connection.add(
        (channel) => new MirrorCore(channel, topic, { ...options, ...more }, connection),
      );
    const core = add();
    const { localStore, token, maps = false } = options;
    const kind = core.clientId === undefined ? "reader" : token ? core.clientId : "writer";
    const keeper = localStore
      ? new LocalStore(core, localStore, kind, () =>
          add({ view: [], maxRate: 0, credential: core.admission.credential }),
        )
      : undefined;
    const mirror = new Mirror(core, maps, keeper);
    this.#mirrors.set(mirror, core);
    void (keeper?.done ?? core.ended).then(() => this.#mirrors.delete(mirror));
    return mirror;
  }

  watch(prefix = ""): Directory {
    return new Directory(this.#connection, prefix);
  }

  /**
   * Closes its mirrors as `Mirror.close` does, and then the connection, which until then keeps a
   * Node process running. It gives the report of each mirror that has writes unconfirmed.
   */
  close(options: CloseOptions = {}): Promise<Map<Mirror, CloseReport>> {
    lingerOf(options);
    const reports = Array.from(
      this.#mirrors.keys(),
      async (mirror) => [mirror, await mirror.close(options)] as const,
    );
    if ([...this.#mirrors.values()].every((core) => core.failure)) this.#connection.close();
    return (this.#closed ??= Promise.all(reports).then((all) => {
      this.#connection.close();
      return new Map(all.filter(([, { unconfirmed }]) => unconfirmed.length > 0));
    }));
  }
}
