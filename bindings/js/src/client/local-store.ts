// Gives a subscription its slot of a local store, and sends what other tabs or runs left in theirs.
// Only the client that made a write can send it exactly once, so each abandoned slot gets a hidden
// subscription of its own, under that slot's token, until its writes are settled.
import { openStorage } from "#storage";
import { MirrorbusError, wrongState } from "../base/errors.js";
import { describe } from "../session/handshake-check.js";
import { takeAbandonedSlots, takeOwnSlot, type SlotKind } from "../local/slot-choice.js";
import type { Slot, Storage } from "../local/storage.js";
import type { MirrorCore } from "./mirror-core.js";

/** How often a verified mirror looks for abandoned slots, in milliseconds. */
const searchInterval = 10_000;

export class LocalStore {
  /** Resolves once the subscription has ended and every slot is free. */
  readonly done: Promise<void>;
  readonly #adopted = new Map<string, MirrorCore>();
  /** The slots that are adopted, or whose subscriptions failed. */
  readonly #tried = new Set<string>();
  #searching: Promise<void> | undefined;

  /** `subscribe` makes a hidden subscription of the same topic. */
  constructor(
    private readonly core: MirrorCore,
    name: string,
    kind: SlotKind,
    private readonly subscribe: () => MirrorCore,
  ) {
    this.done = this.#run(name, kind);
  }

  get helpers(): MirrorCore[] {
    return [...this.#adopted.values()];
  }

  async #run(name: string, kind: SlotKind): Promise<void> {
    const { core } = this;
    let storage: Storage | undefined;
    let timer: ReturnType<typeof setInterval> | undefined;
    try {
      const opened = (storage = await openStorage(name, core.topic));
      const own = await takeOwnSlot(opened, kind);
      if (core.failure) await own.slot.release();
      else core.restore(own);
      if (kind === "writer") {
        await this.#search(opened);
        timer = setInterval(() => {
          // A search that fails is made again. Offline, a slot is left for its tab to come back to.
          if (core.state === "verified") this.#search(opened).catch(() => undefined);
        }, searchInterval);
      }
      core.finishLoading();
    } catch (error) {
      const cause = `cannot open the local store ${name}: ${describe(error)}`;
      core.leave(wrongState(cause));
    }
    const reason = await core.stopped;
    clearInterval(timer);
    const { helpers } = this;
    for (const helper of helpers) helper.leave(reason);
    await Promise.allSettled([this.#searching, ...[core, ...helpers].map(({ ended }) => ended)]);
    storage?.close();
  }

  #search(storage: Storage): Promise<void> {
    const search = async () => {
      for await (const [name, slot] of takeAbandonedSlots(storage, this.#tried)) {
        if (this.core.writes.closing) await slot.release();
        else this.#adopt(name, slot);
      }
    };
    return (this.#searching ??= search().finally(() => (this.#searching = undefined)));
  }

  #adopt(name: string, slot: Slot): void {
    const helper = this.subscribe();
    this.#tried.add(name);
    this.#adopted.set(name, helper);
    helper.restore({ slot, state: undefined, borrowed: false }, this.core.writes);
    helper.finishLoading();
    helper.events.news.add(() => {
      const { failure, error, writes } = helper;
      if (failure) return;
      // Another user's slot is left for that user.
      if (error?.code === "AlreadyExists") helper.leave(error);
      if (helper.failure || writes.log.writes.length > 0 || writes.log.position.held) return;
      this.#tried.delete(name);
      helper.leave(new MirrorbusError("Cancelled", "the slot's writes are settled"));
    });
    void helper.ended.then(() => {
      this.#adopted.delete(name);
      this.core.writes.disown(helper.writes);
    });
  }
}
