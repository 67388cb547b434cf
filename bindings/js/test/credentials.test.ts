// Admission credentials that are refused, replaced, or given by a callback.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Shape } from "./generated/whiteboard_mirrorbus.js";
import { eventually, patience } from "./support/programs.js";
import { codeOf, cut, secret, shapesOf, startBoard } from "./support/writers.js";

await test("a refused credential pauses the mirror with its edits, until it is replaced", async (t) => {
  const { startAuthority, open } = await startBoard(t);
  const authority = startAuthority();
  const mirror = open({ credential: "wrong" });
  const first = mirror.mutate("add", Shape, { id: "one" });
  await assert.rejects(mirror.waitSettled(patience), /This link is out of date/);
  const second = mirror.mutate("add", Shape, { id: "two" });
  assert.deepEqual([mirror.state, shapesOf(mirror)], ["paused", ["one", "two"]]);
  mirror.setCredential(secret);
  await mirror.waitSettled(patience);
  assert.deepEqual((await Promise.all([first, second])).map(codeOf), ["confirmed", "confirmed"]);

  await authority.stop();
  startAuthority("another");
  await eventually("an eviction", () => mirror.state === "paused");
  const third = mirror.mutate("add", Shape, { id: "three" });
  mirror.setCredential(() => Promise.resolve("another"));
  assert.equal(codeOf(await third), "confirmed");
  assert.throws(() => {
    mirror.setCredential("x".repeat(4097));
  }, /4,096 bytes/);
});

await test("a credential's callback is asked at each reconnection, after a refusal and before expiry", async (t) => {
  const { proxy, startAuthority, open } = await startBoard(t);
  startAuthority();
  const answers = [
    () => secret,
    () => "spent",
    () => secret,
    () => {
      throw new Error("the login has ended");
    },
    () => ({ value: secret, expiresIn: 400 }),
    // No credential makes it a guest, which shows that the authority has had the renewal.
    () => "",
  ];
  const mirror = open({ credential: () => answers.shift()?.() ?? "" });
  const pauses: string[] = [];
  mirror.onState((state) => state === "paused" && pauses.push(String(mirror.error?.message)));
  const add = async (id: string) => codeOf(await mirror.mutate("add", Shape, { id }));
  assert.deepEqual([await add("one"), answers.length], ["confirmed", 5]);
  await cut(proxy, mirror);
  proxy.mend();
  assert.deepEqual([await add("two"), answers.length, pauses], ["confirmed", 3, []]);

  await cut(proxy, mirror);
  const { connections } = proxy;
  proxy.mend();
  let count = 0;
  await eventually("a renewal", async () => (await add(`${count++}`)) === "PermissionDenied");
  assert.deepEqual([answers.length, proxy.connections], [0, connections + 1]);
  assert.deepEqual(pauses, ["the credential callback failed: the login has ended"]);
});

await test("a write that follows a new credential is judged by that one", async (t) => {
  const { startAuthority, open } = await startBoard(t);
  startAuthority();
  const mirror = open({ credential: "" });
  assert.equal(codeOf(await mirror.mutate("add", Shape, { id: "one" })), "PermissionDenied");
  mirror.setCredential(() => sleep(200, secret));
  assert.equal(codeOf(await mirror.mutate("add", Shape, { id: "one" })), "confirmed");
});
