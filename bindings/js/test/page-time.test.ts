// A page that is hidden, paused or busy. These tests hold up the process, so they run one by one.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Bus } from "mirrorbus";
import { launchChromium } from "./support/browser.js";
import { Mob } from "./generated/old_mirrorbus.js";
import { connect, startMobs } from "./support/clients.js";
import { openPage } from "./support/page.js";
import { eventually, patience } from "./support/programs.js";
import { LinkProxy } from "./support/proxy.js";

declare const mirrorbus: { Bus: typeof Bus };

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

await test("in Chromium", async (t) => {
  const browser = await launchChromium(t);

  await t.test("a page whose timers never run joins, writes and keeps its session", async (t) => {
    const { broker, commit } = await startMobs(t, "--client-timeout", "2");
    const last = commit(Array.from({ length: 20_000 }, (_, id) => ({ type: "Mob", put: { id } })));
    const proxy = await new LinkProxy().start(t, broker.url);
    const page = await openPage(t, browser);
    const room = await page.evaluateHandle(async (url) => {
      const bus = mirrorbus.Bus.viaBroker(url);
      const mirror = bus.subscribe("room", { maps: true });
      await mirror.waitVerified();
      for (let id = Number(setTimeout(() => undefined)); id > 0; id--) clearTimeout(id);
      Object.assign(globalThis, { setTimeout: () => 0 });
      return { bus, mirror };
    }, proxy.url);
    const hiddenAt = performance.now();
    await room.evaluate(({ bus }, commit) => bus.subscribe("mobs").waitVerified({ commit }), last);
    await eventually("the broker's timeout to pass", () => performance.now() - hiddenAt > 3000);
    const { fate } = await room.evaluate(({ mirror }) => mirror.map("m").set("k", true));
    assert.deepEqual([fate, proxy.connections], ["confirmed", 1]);
  });

  await t.test("a page whose timers are all late notices a dead link", async (t) => {
    const { broker } = await startMobs(t);
    const proxy = await new LinkProxy().start(t, broker.url);
    const page = await openPage(t, browser);
    const mirror = await page.evaluateHandle(async (url) => {
      const mirror = mirrorbus.Bus.viaBroker(url, { timeout: 600 }).subscribe("mobs");
      await mirror.waitVerified();
      const onTime = setTimeout.bind(globalThis);
      const late = (call: () => void, delay: number) => onTime(call, delay + 500);
      Object.assign(globalThis, { setTimeout: late });
      return mirror;
    }, proxy.url);
    proxy.silence();
    await eventually("the mirror to go stale", () =>
      mirror.evaluate(({ state }) => state === "stale"),
    );
  });

  await t.test("a slow listener does not hold up another mirror's write", async (t) => {
    const { broker, commit } = await startMobs(t);
    const page = await openPage(t, browser);
    let hp = 0;
    const timer = setInterval(
      () => commit([{ type: "Mob", put: { id: 1, hp: ++hp } }]),
      10,
    ).unref();
    const [fate, calls] = await page.evaluate(async (url) => {
      const bus = mirrorbus.Bus.viaBroker(url, { timeout: 20_000 });
      const [busy, room] = [bus.subscribe("mobs"), bus.subscribe("room", { maps: true })];
      let calls = 0;
      await new Promise<void>((resolve) => {
        busy.onCommit(() => {
          for (const end = performance.now() + 60; performance.now() < end;);
          if (++calls === 20) resolve();
        });
      });
      const before = calls;
      const { fate } = await room.map("m").set("k", true);
      await bus.close();
      return [fate, calls - before] as const;
    }, broker.url);
    clearInterval(timer);
    assert.equal(fate, "confirmed");
    assert.ok(calls <= 12, `the write waited for ${calls} calls`);
  });
});
