// Whose a log's writes are. Those that a local store kept are sent only as the user who made them.
import { MirrorbusError } from "../base/errors.js";
import type { ClientRecord } from "../schema/builtin_mirrorbus.js";
import type { InputLog } from "./input-log.js";

const otherUser = new MirrorbusError(
  "AlreadyExists",
  "the local store has pending writes of another user",
);

export class Authorship {
  /** Who made the pending writes, as far as records have said. */
  user: string | undefined;
  /** Whom the authority takes this client to be. */
  #present: string | undefined;

  constructor(private readonly log: InputLog) {}

  /** Why nothing may be sent. */
  get conflict(): MirrorbusError | undefined {
    const differs = this.#present !== undefined && this.#present !== this.user;
    return differs && this.#hasRestored ? otherUser : undefined;
  }

  /**
   * Whether the log can go on as another client's. Only the old client can learn what came of a
   * sent write, and a restored one needs a known user for `conflict` to guard it.
   */
  get mayChangeClient(): boolean {
    return !this.log.writes.at(0)?.sent && (!this.#hasRestored || this.user !== undefined);
  }

  /** An earlier run's writes come first, and have negative numbers. */
  get #hasRestored(): boolean {
    return (this.log.writes.at(0)?.number ?? 0) < 0;
  }

  /** Returns whether `user` has changed. */
  onRecord(record: ClientRecord | undefined): boolean {
    const before = this.user;
    this.#present = record?.user ? record.user : undefined;
    if (!this.#hasRestored || before === undefined) this.user = this.#present ?? before;
    return this.user !== before;
  }
}
