// A mirror, or its local store, that passes from one user to another.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Mirror, SubscribeOptions } from "mirrorbus";
import { connect } from "./clients.js";
import { eventually } from "./programs.js";
import type { Scope } from "./programs.js";
import { ScriptedBroker } from "./scripted-broker.js";
import { newStore } from "./writers.js";

const status = (mirror: Mirror) => [mirror.state, mirror.error?.code, mirror.pendingMutations];

async function startScripted(scope: Scope, options?: SubscribeOptions) {
  const broker = new ScriptedBroker();
  const bus = connect(scope, await broker.start(scope));
  return { broker, mirror: bus.subscribe("room", { maps: true, ...options }) };
}

await test("a client id of another user's is replaced, but not over and over", async (t) => {
  const { broker, mirror } = await startScripted(t);
  const { clientId } = mirror;
  void mirror.map("m").increment("n");
  await broker.refuseClient();
  await eventually("another token", () => new Set(broker.tokens).size === 2);
  assert.notEqual(mirror.clientId, clientId);
  assert.deepEqual(status(mirror), ["connecting", undefined, 1]);
  await broker.refuseClient();
  assert.deepEqual(status(mirror), ["paused", "AlreadyExists", 1]);
});

await test("a token of the application's is not replaced", async (t) => {
  const { broker, mirror } = await startScripted(t, { token: "a token of the application's" });
  await broker.refuseClient();
  assert.deepEqual([...status(mirror), broker.tokens.length], ["paused", "AlreadyExists", 0, 1]);
});

await test("stored writes of an unknown user keep their client, until they are cancelled", async (t) => {
  const localStore = newStore();
  const { mirror: first } = await startScripted(t, { localStore });
  void first.map("m").increment("n");
  await first.close({ linger: 0 });
  const { broker, mirror } = await startScripted(t, { localStore });
  await broker.refuseClient();
  assert.deepEqual([...status(mirror), broker.tokens.length], ["paused", "AlreadyExists", 1, 1]);
  mirror.cancel(mirror.pendingWrites[0].number);
  await eventually("another token", () => new Set(broker.tokens).size === 2);
});
