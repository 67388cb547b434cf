// Asking the broker, again and again.

const TOKEN = "mirrorbus-token";
const PATIENCE_MS = 30000;
const RETRY_MS = 1000;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

// Paths are relative, so that a proxy may put the page under a prefix.
export function request(path, parameters, signal) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  return fetch(`${path}?${new URLSearchParams(parameters)}`, { headers, signal });
}

// An error has the response's `status`, if there was a response.
export async function getJson(path, parameters, signal) {
  const response = await request(path, parameters, signal);
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
}

// Runs a task repeatedly while the page is visible. It rests for at least twice as long as the task
// took, so that a large topic lowers the rate instead of loading the broker or the page.
export class Repeater {
  #task;
  #onError;
  #period;
  #timer;
  #running;
  #wanted = false;

  constructor(period, task, onError) {
    this.#period = period;
    this.#task = task;
    this.#onError = onError;
    document.addEventListener("visibilitychange", () => this.#wanted && this.restart());
  }

  stop() {
    this.#wanted = false;
    clearTimeout(this.#timer);
    this.#running?.abort();
  }

  async restart() {
    this.stop();
    this.#wanted = true;
    if (document.hidden) return;
    const run = (this.#running = new AbortController());
    const started = performance.now();
    let rest = RETRY_MS;
    try {
      await this.#task(AbortSignal.any([run.signal, AbortSignal.timeout(PATIENCE_MS)]));
      const took = performance.now() - started;
      rest = Math.max(this.#period - took, 2 * took);
    } catch (error) {
      if (!run.signal.aborted) this.#onError(error);
    }
    if (!run.signal.aborted) this.#timer = setTimeout(() => this.restart(), rest);
  }
}
