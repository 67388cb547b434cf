// A page that is hidden, paused or busy. These tests hold up the process, so they run one by one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Mob } from "./generated/old_mirrorbus.js";
import { connect, startMobs } from "./clients.js";
import { eventually, patience } from "./programs.js";
import { LinkProxy } from "./proxy.js";

function block(milliseconds: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

await test("a hidden page, whose timers are all late, notices a dead link", async (t) => {
  const { broker } = await startMobs(t);
  const proxy = await new LinkProxy().start(t, broker.url);
  const mirror = connect(t, proxy.url, { timeout: 600 }).subscribe("mobs");
  await mirror.waitVerified(patience);
  const onTime = setTimeout;
  t.mock.method(globalThis, "setTimeout", (call: () => void, delay: number) =>
    onTime(call, delay + 500),
  );
  proxy.silence();
  await eventually("the mirror to go stale", () => mirror.state === "stale");
  assert.match(String(mirror.error), /\/ws: nothing has come from the broker for 600 ms/);
});

await test("a page that was paused for longer than its timeout keeps its session", async (t) => {
  const { broker, commit } = await startMobs(t);
  const mirror = connect(t, broker.url, { timeout: 1000 }).subscribe("mobs");
  await mirror.waitVerified(patience);
  const states: string[] = [];
  mirror.onState((state) => states.push(state));
  for (const id of [2, 3]) {
    block(1400);
    await mirror.waitVerified({ commit: commit([{ type: "Mob", put: { id } }]), ...patience });
  }
  assert.deepEqual(states, []);
});

await test("a mirror with a slow listener holds up neither another mirror's writes nor itself", async (t) => {
  const { broker, commit } = await startMobs(t);
  const bus = connect(t, broker.url);
  const busy = bus.subscribe("mobs", { types: [Mob] });
  const room = bus.subscribe("room", { maps: true });
  await Promise.all([busy, room].map((mirror) => mirror.waitVerified(patience)));

  // Each call brings on four more commits, so the listener can never keep up with them all.
  let [calls, last, hp] = [0, 0, 0];
  const stop = busy.onCommit(() => {
    calls++;
    for (let i = 0; i < 4; i++) {
      last = commit([{ type: "Mob", put: { id: 1, hp: ++hp } }]);
      block(15);
    }
  });
  commit([{ type: "Mob", put: { id: 2 } }]);
  await eventually("a backlog", () => calls >= 20);
  const before = calls;
  assert.equal((await room.map("m").set("k", true)).fate, "confirmed");
  assert.ok(calls - before <= 12, `the write waited for ${calls - before} calls`);
  const behind = last - Number(busy.lastCommit.number);
  assert.ok(behind <= 32, `the busy mirror is ${behind} commits behind`);
  stop();
  await busy.waitVerified({ commit: last, ...patience });
  assert.equal(busy.collection(Mob).get(1)?.hp, hp);
});
