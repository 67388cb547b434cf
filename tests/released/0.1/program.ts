// A user's program, written against version 0.1, of the package and of the command.
// Its arguments are the path of the command and of shop.fbs.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Bus, cellOf, idOf } from "mirrorbus";
import { Item } from "./shop_mirrorbus.js";

const [command, schema] = process.argv.slice(2);
const patience = { timeout: 120_000 };

const broker = spawn(command, ["broker", "--listen", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]);
process.on("exit", () => broker.kill());
let endpoint: string | undefined;
let url: string | undefined;
for await (const line of createInterface(broker.stderr)) {
  endpoint ??= /tcp:\/\/\S+/.exec(line)?.[0];
  url ??= /http:\/\/\S+/.exec(line)?.[0];
  if (endpoint && url) break;
}
assert.ok(endpoint && url);
const run = (args: string[], input = "") =>
  execFileSync(command, [...args, "--broker", endpoint], { input, encoding: "utf8" });

run(
  ["pub", "shelf", "--schema", schema, "--type", "shop.Item"],
  '{"put": {"name": "pen", "prices": [3, 4]}, "cell": 1}\n{"put": {"name": "far"}, "cell": 2}\n',
);
const bus = Bus.viaBroker(url);
const mirror = bus.subscribe("shelf", { types: [Item], view: [1] });
const items = mirror.collection(Item);
const added: string[] = [];
items.onChange((change) => added.push(`${change.kind} ${change.entity.name}`));
await mirror.waitVerified(patience);
const pen = items.get("pen");
assert.ok(pen);
assert.deepEqual([added, pen.stock, cellOf(pen)], [["added pen"], 1, 1n]);
assert.equal(items.find(idOf(pen))?.prices?.[1], 4);
assert.deepEqual([mirror.lastCommit.number, mirror.stats.divergences], [1n, 0]);

const client = bus.subscribe("till", { maps: true });
const totals = client.map("totals");
await client.waitVerified(patience);
const outcome = totals.increment("visits", 2n);
assert.equal(totals.get("visits"), 2n);
assert.deepEqual(await outcome, { fate: "confirmed", result: 2n });
assert.equal((await totals.compareAndSet("visits", 1n, 0n)).fate, "rejected");
assert.equal(run(["map", "get", "till", "totals", "visits"]), "2\n");
assert.equal((await fetch(new URL("/healthz", url))).status, 200);

bus.close();
broker.kill();
