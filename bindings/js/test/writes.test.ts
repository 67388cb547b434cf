// Deadlines, cancelling, latest-only writes, held writes, closing and rights.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Outcome } from "mirrorbus";
import { connect } from "./support/clients.js";
import { Move, Point, Shape } from "./generated/whiteboard_mirrorbus.js";
import { Broker, eventually, patience, scratchFolder } from "./support/programs.js";
import {
  allSent,
  codeOf,
  cut,
  makeKey,
  newStore,
  shapesOf,
  startBoard,
  startRoom,
} from "./support/writers.js";

const codesOf = async (outcomes: Promise<Outcome>[]) => (await Promise.all(outcomes)).map(codeOf);

await test("a write whose deadline passes in an outage is taken back, and never runs", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const mirror = open();
  const map = mirror.map("m");
  assert.equal(codeOf(await map.with(patience).set("in time", true)), "confirmed");

  proxy.silence();
  const sent = map.with({ timeout: 300 }).set("sent", true);
  await allSent(mirror);
  await cut(proxy, mirror);
  const unsent = map.with({ timeout: 50 }).set("unsent", true);
  const patient = map.set("patient", true);
  assert.equal(map.get("unsent"), true);
  assert.equal(codeOf(await unsent), "DeadlineExceeded");
  await eventually("the prediction to go", () => !map.has("sent"));
  assert.deepEqual(Object.fromEntries(map), { "in time": true, patient: true });
  await assert.rejects(mirror.waitSettled({ timeout: 1 }), /2 pending writes may still happen/);

  proxy.mend();
  assert.deepEqual(await codesOf([sent, patient]), ["DeadlineExceeded", "confirmed"]);
  assert.deepEqual(await truth(), { "in time": true, patient: true });
  for (const timeout of [0, -1, NaN])
    assert.throws(() => map.with({ timeout }).set("k", true), /above zero/);
});

await test("a write that is still on its way at its deadline is refused by the authority", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const map = open().map("m");
  await map.with(patience).set("first", true);
  // The client's request to skip it comes 300 ms behind it, which is too late.
  proxy.roundTrip = 1200;
  assert.equal(codeOf(await map.with({ timeout: 300 }).set("late", true)), "DeadlineExceeded");
  assert.deepEqual(await truth(), { first: true });
});

await test("an input for a dead authority does not run in its successor after its deadline", async (t) => {
  const { startAuthority, open } = await startBoard(t);
  const mirror = open();
  const outcomes: string[] = [];
  mirror.onSettled(({ number, name }, outcome) =>
    outcomes.push(`${number} ${name} ${codeOf(outcome)}`),
  );
  mirror.send(Point, { x: 1 }, { timeout: 50 });
  const last = mirror.send(Point, { x: 2 });
  await eventually("the deadline", () => mirror.inputsIncluded === 1);
  startAuthority();
  await eventually("the other input", () => mirror.inputsIncluded === last);
  assert.deepEqual(outcomes, [
    "1 whiteboard.Point DeadlineExceeded",
    "2 whiteboard.Point confirmed",
  ]);
});

await test("a write that was sent to a dying authority does not run late in its successor", async (t) => {
  const { startAuthority, open } = await startBoard(t);
  const authority = startAuthority();
  const mirror = open();
  await mirror.mutate("add", Shape, { id: "first" }, patience);
  authority.child.kill("SIGSTOP");
  const late = mirror.mutate("add", Shape, { id: "late" }, { timeout: 300 });
  await allSent(mirror);
  await authority.stop();
  await eventually("the deadline", () => !shapesOf(mirror).includes("late"));
  startAuthority();
  assert.equal(codeOf(await late), "DeadlineExceeded");
  assert.equal(codeOf(await mirror.mutate("add", Shape, { id: "last" })), "confirmed");
  assert.equal(shapesOf(mirror).includes("late"), false);
});

await test("a cancelled write's outcome says whether it ran", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const mirror = open();
  const map = mirror.map("m");
  await map.set("n", 0n);
  assert.equal(mirror.cancel(mirror.lastWrite), "too late");

  proxy.roundTrip = 400;
  const ran = map.increment("n", 1n);
  const number = mirror.lastWrite;
  await eventually("it to run", async () => (await truth()).n === 1n);
  proxy.silence();
  assert.notEqual(mirror.cancel(number), "cancelled");
  const lost = map.set("large", randomBytes(50_000));
  await allSent(mirror);
  assert.equal(mirror.cancel(mirror.lastWrite), "requested");
  assert.equal(map.has("large"), false);

  await cut(proxy, mirror);
  const unsent = map.increment("n", 10n);
  const kept = map.increment("n", 100n);
  assert.equal(mirror.cancel(mirror.lastWrite - 1), "cancelled");
  proxy.roundTrip = 0;
  proxy.mend();
  assert.deepEqual(await codesOf([ran, lost, unsent, kept]), [
    "confirmed",
    "Cancelled",
    "Cancelled",
    "confirmed",
  ]);
  assert.deepEqual(await truth(), { n: 101n });
});

await test("latest-only writes replace each other, and few are under way at once", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const mirror = open();
  const map = mirror.map("m");
  const [x, y] = ["x", "y"].map((latest) => map.with({ latest }));
  await map.set("x", 0n);
  proxy.silence();
  const steps: Promise<Outcome>[] = [];
  for (let i = 0; i < 10_000; i++) {
    steps.push(x.increment("x"));
    await Promise.resolve();
  }
  assert.deepEqual(
    mirror.pendingWrites.map(({ sent }) => sent),
    [...Array<boolean>(8).fill(true), false],
  );
  // A write that was replaced is no longer predicted, whether or not another lies on top of it.
  assert.equal(map.get("x"), 9n);
  void y.set("y", 1n);
  steps.push(x.increment("x"));
  assert.deepEqual(Object.fromEntries(map), { x: 9n, y: 1n });
  void map.set("ordinary", true);
  await allSent(mirror);

  await cut(proxy, mirror);
  proxy.mend();
  await mirror.waitSettled(patience);
  assert.deepEqual(await truth(), { ordinary: true, x: 9n, y: 1n });
  const outcomes = await Promise.all(steps);
  assert.equal(outcomes.filter((o) => o.fate === "rejected" && o.replaced).length, 10_001 - 9);
});

await test("a full queue refuses a write, but not one that replaces another", async (t) => {
  const { proxy, open } = await startRoom(t);
  proxy.cut();
  const mirror = open();
  const map = mirror.map("m");
  void map.with({ latest: "k" }).set("k", 1n);
  for (let i = 1; i < 4096; i++) void map.increment("n");
  assert.throws(() => map.increment("n"), { code: "ResourceExhausted" });
  void map.with({ latest: "k" }).set("k", 2n);
  assert.deepEqual(Object.fromEntries(map), { k: 2n, n: 4095n });
});

for (const choice of ["resumeWrites", "discardWrites"] as const) {
  await test(`writes behind a lost record wait, through a restart too, for ${choice}`, async (t) => {
    const { broker, proxy, startAuthority, open } = await startBoard(t);
    const localStore = newStore();
    const authority = startAuthority();
    const first = open({ localStore });
    let told = 0;
    first.onWritesHeld(() => told++);
    await first.mutate("add", Shape, { id: "old" });
    proxy.silence();
    const lost = first.mutate("add", Shape, { id: "lost" });
    await allSent(first);
    await cut(proxy, first);
    void first.mutate("add", Shape, { id: "later" });
    await Promise.all([authority.stop(), broker.program.stop()]);
    await broker.start();
    startAuthority();
    proxy.mend();
    assert.equal(codeOf(await lost), "unknown");
    await assert.rejects(first.waitSettled(patience), /resumeWrites or discardWrites/);
    assert.equal(told, 1);
    assert.equal((await first.close()).unconfirmed.length, 1);

    const second = open({ localStore });
    const other = open();
    await second.waitVerified(patience);
    await other.mutate("add", Shape, { id: "other" });
    await eventually("the other's shape", () => shapesOf(second).includes("other"));
    assert.deepEqual([second.writesHeld, second.pendingWrites[0].sent], [true, false]);
    const later = new Promise<Outcome>((resolve) =>
      second.onSettled((_, outcome) => {
        resolve(outcome);
      }),
    );
    second[choice]();
    assert.equal(codeOf(await later), choice === "resumeWrites" ? "confirmed" : "Cancelled");
    await second.mutate("add", Shape, { id: "z" });
    assert.deepEqual(shapesOf(second), [
      ...(choice === "resumeWrites" ? ["later"] : []),
      "other",
      "z",
    ]);
  });
}

await test("a write that is made after a record was lost is held too", async (t) => {
  const { broker, proxy, startAuthority, open } = await startBoard(t);
  const warn = t.mock.method(console, "warn", () => undefined);
  const authority = startAuthority();
  const mirror = open();
  await mirror.mutate("add", Shape, { id: "old" });
  proxy.silence();
  const lost = mirror.mutate("add", Shape, { id: "lost" });
  await allSent(mirror);
  await cut(proxy, mirror);
  await Promise.all([authority.stop(), broker.program.stop()]);
  await broker.start();
  startAuthority();
  proxy.mend();
  assert.deepEqual([codeOf(await lost), mirror.writesHeld], ["unknown", true]);
  assert.match(String(warn.mock.calls.at(0)?.arguments), /resumeWrites or discardWrites/);
  void mirror.mutate("add", Shape, { id: "cancelled" });
  assert.deepEqual([mirror.cancel(mirror.lastWrite), mirror.writesHeld], ["cancelled", true]);
  const discarded = mirror.mutate("add", Shape, { id: "discarded" });
  mirror.discardWrites();
  const last = mirror.mutate("add", Shape, { id: "last" });
  assert.deepEqual(await codesOf([discarded, last]), ["Cancelled", "confirmed"]);
  assert.deepEqual(shapesOf(mirror), ["last"]);
});

await test("an authority that is slow to answer gets probes, and no copies", async (t) => {
  const { proxy, startAuthority, open } = await startBoard(t);
  const { child } = startAuthority();
  const mirror = open();
  await mirror.mutate("add", Shape, { id: "one" });
  const before = proxy.up.bytes;
  child.kill("SIGSTOP");
  const large = mirror.mutate("move", Move, { id: randomBytes(50_000).toString("hex") });
  await assert.rejects(mirror.waitSettled({ timeout: 1500 }), /1 pending write may still happen/);
  const sent = proxy.up.bytes - before;
  child.kill("SIGCONT");
  assert.ok(sent < 120_000, `${sent} bytes were sent for 100,000`);
  assert.equal(codeOf(await large), "NotFound");
});

await test("closing waits for as long as writes make progress", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const mirror = open();
  const map = mirror.map("m");
  await map.set("first", true);
  proxy.up.rate = 100_000;
  for (let i = 0; i < 40; i++) void map.set(`k${i}`, randomBytes(10_000));
  // They take four seconds.
  const report = mirror.close({ linger: 2000 });
  assert.throws(() => map.set("more", true), /closing/);
  assert.deepEqual(await report, { unconfirmed: [] });
  assert.equal(Object.keys(await truth()).length, 41);
});

await test("closing reports what is unconfirmed, and whether it was sent", async (t) => {
  const { proxy } = await startRoom(t);
  const bus = connect(t, proxy.url);
  const [mirror, idle] = ["room", "idle"].map((topic) => bus.subscribe(topic, { maps: true }));
  await mirror.map("m").set("first", true);
  proxy.silence();
  const sent = mirror.map("m").increment("n");
  await allSent(mirror);
  await cut(proxy, mirror);
  const unsent = mirror.mutate("move", Move, { id: "one", x: 3 });
  const closed = bus.close({ linger: 50 });
  assert.deepEqual([mirror.state, idle.state], ["stale", "failed"]);
  const reports = await closed;
  const unconfirmed = reports.get(mirror)?.unconfirmed ?? [];
  assert.deepEqual(
    [reports.size, ...unconfirmed.map(({ number, name, sent }) => `${number} ${name} ${sent}`)],
    [1, "2 mb.increment true", "3 move false"],
  );
  assert.deepEqual(unconfirmed[1].read(Move), { id: "one", x: 3, y: 0 });
  assert.deepEqual(await codesOf([sent, unsent]), ["unknown", "Cancelled"]);
});

await test("closing reports a write that is refused while it waits", async (t) => {
  const { open } = await startRoom(t);
  const mirror = open();
  const map = mirror.map("m");
  assert.equal(codeOf(await map.compareAndSet("k", 1n, 2n)), "Aborted");
  void map.compareAndSet("k", 1n, 2n);
  void map.set("k", 3n);
  const { unconfirmed } = await mirror.close({ linger: patience.timeout });
  assert.deepEqual(
    unconfirmed.map(({ number, outcome }) => `${number} ${codeOf(outcome)}`),
    ["2 Aborted"],
  );
});

await test("a write without the right is rejected alone", async (t) => {
  const folder = scratchFolder(t);
  const token = "a-token-of-enough-letters";
  const config = join(folder, "broker.toml");
  const grant = (write: string) => {
    const user = `token_files = ["token"]\nsubscribe = ["*"]\nwrite = ["${write}"]`;
    writeFileSync(config, `[users.ada]\n${user}\n`);
  };
  writeFileSync(join(folder, "token"), token, { mode: 0o600 });
  grant("other");
  const broker = await new Broker(t, ["--config", config, "--key", makeKey(t)]).start();
  const mirror = connect(t, broker.url, { token }).subscribe("room", { maps: true });
  const map = mirror.map("m");
  assert.equal(codeOf(await map.set("k", true)), "PermissionDenied");
  assert.deepEqual([mirror.state, map.size], ["verified", 0]);
  grant("room");
  broker.program.child.kill("SIGHUP");
  await eventually("the right", async () => codeOf(await map.set("k", true)) === "confirmed");
});
