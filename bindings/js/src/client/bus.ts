import { invalid } from "../errors.js";
import type { MirrorbusError } from "../errors.js";
import { Connection } from "../link/connection.js";
import type { Token } from "../link/tokens.js";
import { Directory } from "./directory.js";
import { Mirror } from "./mirror.js";
import type { SubscribeOptions } from "./options.js";
import { Subscription } from "./subscription.js";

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
export class Bus {
  readonly #connection: Connection;

  private constructor(connection: Connection) {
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
    return new Bus(new Connection(all, token, timeout));
  }

  /** Why it is not connected, with the endpoint; or why its token could not be renewed. */
  get error(): MirrorbusError | undefined {
    return this.#connection.error;
  }

  /** Replaces the token or its callback. Paused mirrors go on, with their edits. */
  setToken(token: Token): void {
    this.#connection.setToken(token);
  }

  subscribe(topic: string, options: SubscribeOptions = {}): Mirror {
    const connection = this.#connection;
    const core = connection.add(
      (channel) =>
        new Subscription(channel, topic, options, () => {
          connection.wake();
        }),
    );
    return new Mirror(core, options.maps ?? false, () => {
      connection.remove(core.channel);
    });
  }

  watch(prefix = ""): Directory {
    return new Directory(this.#connection, prefix);
  }

  /** Closes its mirrors too. Until then, it keeps a Node process running. */
  close(): void {
    this.#connection.close();
  }
}
