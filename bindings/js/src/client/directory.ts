import { MirrorbusError } from "../base/errors.js";
import { ListingT, WatchT } from "../generated/wire.js";
import { forwardFromProxies, Handle } from "../base/handle.js";
import type { BrokerSession } from "../session/broker-session.js";
import type { DialProblem } from "../session/dialer.js";
import { NoteBody } from "../link/link.js";
import { compareKeys } from "../state/key-order.js";
import { Listeners, until, type WaitOptions } from "../base/listeners.js";

export interface TopicInfo {
  readonly name: string;
  readonly hasPublisher: boolean;
  /** These are as of when the topic was listed, or last gained or lost a publisher or a state. */
  readonly types: readonly string[];
  readonly commit: bigint;
  readonly entities: number;
  readonly subscribers: number;
}

/** The broker's topics under a prefix, kept current. */
export class Directory extends Handle {
  static {
    forwardFromProxies(this, "Directory");
  }

  readonly #topics = new Map<string, TopicInfo>();
  readonly #listeners = new Listeners<[TopicInfo, boolean]>();
  readonly #news = new Listeners<[]>();
  /** Until a session's list is complete, the topics that it has not named. */
  #unlisted: Set<string> | undefined = new Set();
  #unreachable = 0;
  #failure: MirrorbusError | undefined;
  #trouble: DialProblem | undefined;
  #leave: (() => void) | undefined;

  /** @internal */
  constructor(connection: BrokerSession, prefix: string) {
    super();
    connection.add((channel) => {
      this.#leave = () => {
        connection.remove(channel);
      };
      return {
        open: (link) => link.post(NoteBody.Watch, new WatchT(channel, prefix)),
        lost: () => (this.#unlisted = new Set(this.#topics.keys())),
        end: this.#end.bind(this),
        onTrouble: (trouble) => {
          this.#trouble = trouble;
          this.#news.notify();
        },
        onNote: (note) => {
          if (note instanceof ListingT) this.#onListing(note);
        },
      };
    });
  }

  /** By name. */
  get topics(): TopicInfo[] {
    return [...this.#topics.values()].sort((a, b) => compareKeys(a.name, b.name));
  }

  /** How many brokers of a cluster did not answer. Their topics may be missing or out of date. */
  get unreachableBrokers(): number {
    return this.#unreachable;
  }

  /** Waits until the whole list has arrived. */
  waitListed(options: WaitOptions = {}): Promise<void> {
    return until(
      this.#news,
      () => {
        if (this.#failure) throw this.#failure;
        if (this.#trouble?.kind === "paused") throw this.#trouble.error;
        return !this.#unlisted;
      },
      options,
      () => this.#trouble?.error.message ?? "the broker has not listed its topics",
    );
  }

  /** When a topic appears, gains or loses its publisher, or is dropped. */
  onChange(listener: (topic: TopicInfo, gone: boolean) => void): () => void {
    return this.#listeners.add(listener);
  }

  close(): void {
    this.#leave?.();
    this.#end(new MirrorbusError("Cancelled", "the directory is closed"));
  }

  #end(error: MirrorbusError): void {
    this.#failure ??= error;
    this.#news.notify();
  }

  #onListing({ topics, complete, unreachable }: ListingT): void {
    this.#unreachable = unreachable;
    for (const { gone, hasPublisher, types, commit, ...entry } of topics) {
      const name = String(entry.name);
      const old = this.#topics.get(name);
      const topic = {
        name,
        hasPublisher,
        types,
        commit,
        entities: Number(entry.entities),
        subscribers: Number(entry.subscribers),
      };
      this.#unlisted?.delete(name);
      if (gone) {
        this.#drop(name);
      } else {
        this.#topics.set(name, topic);
        if (old?.hasPublisher !== hasPublisher) this.#listeners.notify(topic, false);
      }
    }
    if (complete) {
      for (const name of this.#unlisted ?? []) this.#drop(name);
      this.#unlisted = undefined;
    }
    this.#news.notify();
  }

  #drop(name: string): void {
    const topic = this.#topics.get(name);
    this.#topics.delete(name);
    if (topic) this.#listeners.notify(topic, true);
  }
}
