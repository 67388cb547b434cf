// Runs pending mutations on top of a mirror's contents.
import type { CollectionSet } from "../rows/collection-set.js";
import { invalid, MirrorbusError } from "../base/errors.js";
import type { EntityType } from "../schema/entity-type.js";
import { decodeArguments } from "./pending-write.js";
import { Transaction, type Mutator } from "./transaction.js";
import type { LoggedWrite } from "./logged-write.js";

/** What stays the same from one run of a mutation to the next. */
interface MutationMemo {
  ids: bigint[];
  args?: object;
}

export class Prediction {
  /** A mutator is running. */
  running = false;
  readonly #mutators = new Map<string, { type: EntityType<unknown>; run: Mutator<never> }>();
  readonly #memos = new WeakMap<LoggedWrite, MutationMemo>();
  #last: { write: LoggedWrite; undo: () => void } | undefined;

  constructor(private readonly contents: CollectionSet) {}

  add<T>(name: string, type: EntityType<T>, run: Mutator<T>): void {
    if (this.#mutators.has(name))
      throw new MirrorbusError("AlreadyExists", `there is a mutator called ${name} already`);
    this.#mutators.set(name, { type, run });
  }

  checkType(name: string, type: EntityType<unknown>): void {
    const wanted = this.#mutators.get(name)?.type ?? type;
    if (wanted !== type)
      throw invalid(`the mutator ${name} takes ${wanted.name}, not ${type.name}`);
  }

  /** On top of the predictions that there are. */
  predict(write: LoggedWrite, client: bigint): void {
    const mutator = write.mutation && !write.withdrawn && this.#mutators.get(write.name);
    if (!mutator) return;
    const memo = this.#memos.get(write) ?? { ids: [] };
    this.#memos.set(write, memo);
    this.running = true;
    const undo = Transaction.run(this.contents, client, memo.ids, (tx) => {
      mutator.run(tx, (memo.args ??= decodeArguments(mutator.type.type, write.fields)) as never);
    });
    this.running = false;
    this.#last = { write, undo };
  }

  /** Takes back a write's prediction. False if others lie on top, and all must be run again. */
  retract(write: LoggedWrite): boolean {
    if (this.#last?.write !== write) return !this.#memos.has(write);
    this.#last.undo();
    this.#last = undefined;
    return true;
  }

  clear(): void {
    this.contents.dropPredictions();
    this.#last = undefined;
  }
}
