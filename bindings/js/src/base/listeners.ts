import { MirrorbusError } from "./errors.js";

export class Listeners<Arguments extends unknown[]> {
  #all: readonly { call: (...what: Arguments) => void; on: boolean }[] = [];

  get any(): boolean {
    return this.#all.length > 0;
  }

  /** Returns the function that removes it. */
  add(call: (...what: Arguments) => void): () => void {
    const listener = { call, on: true };
    this.#all = [...this.#all, listener];
    return () => {
      listener.on = false;
      this.#all = this.#all.filter((other) => other.on);
    };
  }

  /** One that throws stops nothing: its error is reported as uncaught. */
  notify(...what: Arguments): void {
    for (const listener of this.#all) {
      try {
        if (listener.on) listener.call(...what);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}

export interface WaitOptions {
  /** In milliseconds. By default there is no limit. */
  timeout?: number;
}

/** Resolves once `ready` is true. It is asked now and at each of `news`, and may throw. */
export function until(
  news: Listeners<[]>,
  ready: () => boolean,
  { timeout }: WaitOptions,
  excuse: () => string,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const check = (late: boolean) => {
      try {
        if (ready()) resolve();
        else if (late) reject(new MirrorbusError("DeadlineExceeded", excuse()));
        else return;
      } catch (error) {
        reject(error instanceof Error ? error : new Error(String(error)));
      }
      stop();
      clearTimeout(timer);
    };
    const stop = news.add(() => {
      check(false);
    });
    const timer =
      timeout === undefined || timeout >= 2 ** 31 ? undefined : setTimeout(check, timeout, true);
    check(false);
  });
}
