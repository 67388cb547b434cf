// A mirror, or its local store, that passes from one user to another.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Mirror, SubscribeOptions } from "mirrorbus";
import { connect } from "./support/clients.js";
import { Broker, eventually, patience, scratchFolder } from "./support/programs.js";
import type { Scope } from "./support/programs.js";
import { LinkProxy } from "./support/proxy.js";
import { ScriptedBroker } from "./support/scripted-broker.js";
import { secret, sign } from "./support/signing.js";
import { allSent, codeOf, cut, newStore } from "./support/writers.js";

const tokenOf = (sub: string) => sign(600, { sub });
const status = (mirror: Mirror) => [mirror.state, mirror.error?.code, mirror.pendingMutations];
const paused = (mirror: Mirror) => eventually("the pause", () => mirror.state === "paused");

async function startScripted(scope: Scope, options?: SubscribeOptions) {
  const broker = new ScriptedBroker();
  const bus = connect(scope, await broker.start(scope));
  return { broker, mirror: bus.subscribe("room", { maps: true, ...options }) };
}

async function startSigned(scope: Scope) {
  const file = join(scratchFolder(scope), "secret");
  writeFileSync(file, secret, { mode: 0o600 });
  const broker = await new Broker(scope, ["--jwt-key", file]).start();
  const proxy = await new LinkProxy().start(scope, broker.url);
  const open = (user: string, options?: SubscribeOptions) => {
    const bus = connect(scope, proxy.url, { token: tokenOf(user) });
    return { bus, mirror: bus.subscribe("room", { maps: true, ...options }) };
  };
  return { proxy, open };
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

await test("a guest who logs in goes on as a new client, with the unsent edits", async (t) => {
  const { bus, mirror } = (await startSigned(t)).open("guest");
  await mirror.map("m").increment("n");
  const { clientId } = mirror;
  bus.setToken(tokenOf("ada"));
  void mirror.map("m").increment("n");
  await mirror.waitSettled(patience);
  assert.deepEqual([mirror.map("m").get("n"), mirror.clientId === clientId], [2n, false]);
});

await test("a sent write waits for the user who sent it", async (t) => {
  const { proxy, open } = await startSigned(t);
  const { bus, mirror } = open("ada");
  await mirror.map("m").increment("n");
  proxy.silence();
  const sent = mirror.map("m").increment("n");
  await allSent(mirror);
  await cut(proxy, mirror);
  bus.setToken(tokenOf("bob"));
  proxy.mend();
  await paused(mirror);
  assert.deepEqual(status(mirror), ["paused", "AlreadyExists", 1]);
  bus.setToken(tokenOf("ada"));
  assert.deepEqual(await sent, { fate: "confirmed", result: 2n });
});

await test("a store with nothing pending serves the next user", async (t) => {
  const { proxy, open } = await startSigned(t);
  const localStore = newStore();
  const { mirror: ada } = open("ada", { localStore });
  await ada.map("m").increment("n");
  await cut(proxy, ada);
  await ada.close();
  proxy.mend();
  const { mirror: bob } = open("bob", { localStore });
  assert.deepEqual(await bob.map("m").increment("n"), { fate: "confirmed", result: 2n });
});

for (const record of ["kept", "dropped"]) {
  await test(`stored writes go only as their user, whose record the authority has ${record}`, async (t) => {
    const { proxy, open } = await startSigned(t);
    const localStore = newStore();
    let { mirror: ada } = open("ada", { localStore });
    await ada.map("m").increment("n");
    if (record === "kept") {
      await cut(proxy, ada);
    } else {
      const { mirror: witness } = open("witness");
      await eventually("two clients", () => witness.lobby.length === 2);
      await ada.close();
      await eventually("the client to leave", () => witness.lobby.length === 1);
      proxy.cut();
      ada = open("ada", { localStore }).mirror;
    }
    const edit = ada.map("m").increment("n");
    await ada.close({ linger: 0 });
    assert.equal(codeOf(await edit), "stored");

    proxy.mend();
    const { bus, mirror } = open("bob", { localStore });
    await paused(mirror);
    const { mirror: other } = open("bob");
    assert.deepEqual(await other.map("m").increment("n", 10n), { fate: "confirmed", result: 11n });
    assert.throws(() => void mirror.map("m").increment("n"), { code: "AlreadyExists" });
    assert.deepEqual(status(mirror), ["paused", "AlreadyExists", 1]);
    bus.setToken(tokenOf("ada"));
    await eventually("the edit", () => other.map("m").get("n") === 12n);
  });
}
