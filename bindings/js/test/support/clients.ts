// What most tests begin with: a bus, and a broker with a small topic.
import { Bus } from "mirrorbus";
import type { BusOptions } from "mirrorbus";
import { Broker } from "./programs.js";
import type { Scope } from "./programs.js";

export const mobSchema = "tests/conformance/scripts/old.fbs";

export function connect(scope: Scope, urls: string | string[], options?: BusOptions): Bus {
  const bus = Bus.viaBroker(urls, { timeout: 20_000, ...options });
  scope.after(() => bus.close({ linger: 0 }));
  return bus;
}

/** The topic is "mobs", with one entity. */
export async function startMobs(scope: Scope, ...args: string[]) {
  const broker = await new Broker(scope, args).start();
  const commit = broker.publish("mobs", mobSchema);
  commit([{ type: "Mob", put: { id: 1 } }]);
  return { broker, commit };
}
