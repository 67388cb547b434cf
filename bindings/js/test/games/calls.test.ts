// Calls to the counter's authority, whose "add later" waits for an input.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import type { CallOutcome } from "mirrorbus";
import { Counter } from "../generated/counter_mirrorbus.js";
import { Point } from "../generated/whiteboard_mirrorbus.js";
import { connect } from "../support/clients.js";
import { bin, Broker, eventually, patience, Program, type Scope } from "../support/programs.js";
import { LinkProxy } from "../support/proxy.js";
import { cut, newStore } from "../support/writers.js";

const summary = ({ fate, reason }: CallOutcome<unknown>) => `${fate} ${reason?.code ?? "Ok"}`;

async function startCounters(scope: Scope) {
  const broker = await new Broker(scope, ["--data", newStore()]).start();
  const proxy = await new LinkProxy().start(scope, broker.url);
  const startAuthority = () =>
    new Program(scope, join(bin, "mirrorbus_counter_server"), ["authority", broker.endpoint]);
  const authority = startAuthority();
  const mirror = connect(scope, proxy.url).subscribe("counters", { types: [Counter], join: true });
  await eventually("the lobby", () => mirror.lobby.length > 0);
  const add = (handler: string, value: bigint, options = patience) =>
    mirror.call(handler, Counter, { name: "n", value }, Counter, options);
  const taken = () => eventually("the calls to start", () => mirror.pendingWrites.length === 0);
  const release = () => mirror.send(Counter, { name: "" });
  return { proxy, authority, startAuthority, mirror, add, taken, release };
}

await test("an open call holds up nothing, and its answer follows its state", async (t) => {
  const { mirror, add, release } = await startCounters(t);
  const slow = add("add later", 10n);
  assert.equal((await add("add", 1n)).answer?.value, 1n);
  release();
  assert.equal((await slow).answer?.value, 11n);
  assert.equal(mirror.collection(Counter).get("n")?.value, 11n);
});

await test("an error names its cause, and says whether the call ran", async (t) => {
  const { mirror, add, release } = await startCounters(t);
  const late = add("add later", -1n);
  release();
  assert.equal((await late).reason?.message, "a counter only rises");
  assert.equal(summary(await add("add", -1n)), "rejected OutOfRange");
  assert.equal(summary(await add("absent", 1n)), "rejected Unimplemented");
  const other = await mirror.call("add", Counter, { name: "n" }, Point, patience);
  assert.equal(summary(other), "confirmed InvalidArgument");
  assert.throws(() => add("", 1n), /1 to 255 bytes/);
  assert.throws(() => add("add", 1n, { timeout: 0 }), /above zero/);
  assert.throws(() => add("add", 1n, {} as typeof patience), /needs a timeout/);
});

await test("a deadline or a close says whether the call may have run", async (t) => {
  const { proxy, mirror, add, taken } = await startCounters(t);
  const open = add("add later", 1n);
  assert.equal(summary(await add("add later", 1n, { timeout: 500 })), "unknown DeadlineExceeded");
  await taken();
  await cut(proxy, mirror);
  assert.equal(summary(await add("add", 1n, { timeout: 20 })), "rejected DeadlineExceeded");
  const unsent = add("add", 1n);
  await mirror.close({ linger: 0 });
  assert.equal(summary(await open), "unknown Cancelled");
  assert.equal(summary(await unsent), "rejected Cancelled");
});

await test("open calls are limited, and answers that were heard make room", async (t) => {
  const { add, release } = await startCounters(t);
  for (const total of [32n, 64n]) {
    const calls = Array.from({ length: 32 }, () => add("add later", 1n));
    assert.throws(() => add("add", 1n), { code: "ResourceExhausted" });
    release();
    assert.deepEqual(new Set((await Promise.all(calls)).map(summary)), new Set(["confirmed Ok"]));
    assert.equal((await add("add", 0n)).answer?.value, total);
  }
});

await test("an open call outlasts a reconnection and its authority", async (t) => {
  const { proxy, authority, startAuthority, mirror, add, taken, release } = await startCounters(t);
  const call = add("add later", 5n);
  await taken();
  await cut(proxy, mirror);
  await authority.stop();
  startAuthority();
  proxy.mend();
  release();
  assert.equal((await call).answer?.value, 5n);
});
