// The local store in Node: crashes, several processes, and files that are damaged or unwritable.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import type { Mirror } from "mirrorbus";
import { readRecords, replaceRecords } from "../src/local/record-file.js";
import type { StoredState } from "../src/local/records.js";
import { connect } from "./support/clients.js";
import { Move, Point, Shape } from "./generated/whiteboard_mirrorbus.js";
import { eventually, patience, Program } from "./support/programs.js";
import type { Scope } from "./support/programs.js";
import {
  allSent,
  codeOf,
  cut,
  newStore,
  shapesOf,
  startBoard,
  startRoom,
} from "./support/writers.js";

/** Runs `body` in a process of its own, with a `mirror` of "room" and its `map`. */
function runWriter(scope: Scope, url: string, localStore: string, body: string): Program {
  const script = `
    import { Bus } from "mirrorbus";
    const [url, localStore] = process.argv.slice(1);
    const mirror = Bus.viaBroker(url, { timeout: 20000 }).subscribe("room", { maps: true, localStore });
    const map = mirror.map("m");
    ${body}`;
  return new Program(scope, process.execPath, [
    "--input-type=module",
    "-e",
    script,
    url,
    localStore,
  ]);
}

const shown = (mirror: Mirror) => Object.fromEntries(mirror.map("m"));

function filesIn(localStore: string, ending: string): string[] {
  return readdirSync(localStore, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(localStore, name));
}

await test("after a crash, even offline, the last state shows stale with the edits on top", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const localStore = newStore();
  const long = "a value too long for its row";
  await open().map("m").set("theirs", long);
  // The state is stored at most once a second, so it lacks the last of the confirmed increments.
  const writer = runWriter(
    t,
    proxy.url,
    localStore,
    `for (let i = 0; i < 5; i++) await map.increment("n");
     console.log("client", String(mirror.clientId));
     await new Promise((go) => process.stdin.once("data", go));
     map.increment("n", 10n);
     map.compareAndSet("theirs", "something else", true);
     map.set("large", new Uint8Array(40000).fill(7));
     await mirror.waitStored();
     console.log("stored");`,
  );
  const client = BigInt(await writer.says(/client (\d+)\n/));
  proxy.silence();
  writer.child.stdin.write("go\n");
  await writer.says(/stored/);
  await writer.stop();

  proxy.cut();
  const mirror = open({ localStore });
  const outcomes: string[] = [];
  mirror.onSettled(({ name }, outcome) => outcomes.push(`${name} ${codeOf(outcome)}`));
  void mirror.map("m").increment("n", 100n);
  await mirror.waitStored(patience);
  const expected = { large: new Uint8Array(40_000).fill(7), n: 115n, theirs: long };
  assert.deepEqual(
    [mirror.state, mirror.clientId, mirror.pendingMutations, shown(mirror)],
    ["stale", client, 4, expected],
  );
  proxy.mend();
  await mirror.waitSettled(patience);
  assert.deepEqual([shown(mirror), await truth()], [expected, expected]);
  assert.deepEqual(outcomes, [
    "mb.increment confirmed",
    "mb.swap Aborted",
    "mb.set confirmed",
    "mb.increment confirmed",
  ]);
  for (const file of filesIn(localStore, "")) assert.equal(statSync(file).mode & 0o077, 0);
});

await test("a writer that is killed at any moment has each stored write run once, in order", async (t) => {
  const { broker, open, truth } = await startRoom(t);
  const localStore = newStore();
  // Each write depends on the last, so one that is lost, repeated or out of order is rejected.
  const chain = `
    mirror.onSettled((_, { fate }) => fate === "confirmed" || console.log("FAULT", fate));
    await mirror.waitStored();
    for (let n = map.get("n"); ; ) {
      map.compareAndSet("n", n, (n = (n ?? 0n) + 1n));
      await mirror.waitStored();
      if (n % 16n === 0n) await mirror.waitSettled();
      console.log("stored", String(n));
    }`;
  let stored = 0;
  for (const more of [20, 3, 29, 7, 41, 18]) {
    const writer = runWriter(t, broker.url, localStore, chain);
    const last = () => Number(/(\d+)\n$/.exec(writer.output)?.[1] ?? 0);
    await eventually("more writes", () => last() >= stored + more);
    await writer.stop();
    assert.doesNotMatch(writer.output, /FAULT/);
    stored = last();
  }
  const mirror = open({ localStore });
  const faults: string[] = [];
  mirror.onSettled((_, { fate }) => fate === "confirmed" || faults.push(fate));
  await mirror.waitSettled(patience);
  assert.deepEqual(faults, []);
  assert.ok(Number((await truth()).n) >= stored);
});

await test("a write that the store has is not told as rejected until a restart would agree", async (t) => {
  const { proxy, open } = await startRoom(t);
  proxy.cut();
  const ways = {
    cancelled: `console.log(mirror.cancel(mirror.lastWrite));`,
    replaced: `map.with({ latest: "k" }).set("k", "new");`,
  };
  for (const [way, takeBack] of Object.entries(ways)) {
    const localStore = newStore();
    const body = `
      const outcome = map.with({ latest: "k" }).set("k", "old");
      await mirror.waitStored();
      ${takeBack}
      console.log((await outcome).fate);
      process.kill(process.pid, "SIGKILL");`;
    const writer = runWriter(t, proxy.url, localStore, body);
    await writer.says(/rejected/);
    await writer.stop();
    const mirror = open({ localStore });
    await mirror.waitStored(patience);
    assert.deepEqual(
      [writer.output, shown(mirror)],
      way === "cancelled" ? ["requested\nrejected\n", {}] : ["rejected\n", { k: "new" }],
    );
  }
});

await test("a cancelled write that the store cannot drop ends as stored", async (t) => {
  const { proxy, open } = await startRoom(t);
  proxy.cut();
  const localStore = join(newStore(), "store");
  const mirror = open({ localStore });
  const outcome = mirror.map("m").set("k", true);
  await mirror.waitStored(patience);
  renameSync(localStore, `${localStore}.away`);
  assert.equal(mirror.cancel(mirror.lastWrite), "requested");
  const { unconfirmed } = await mirror.close();
  assert.deepEqual([codeOf(await outcome), unconfirmed.length], ["stored", 1]);
});

await test("waiting for the store covers inputs, and ends though more keep coming", async (t) => {
  const { proxy, open } = await startRoom(t);
  proxy.cut();
  const localStore = join(newStore(), "store");
  const mirror = open({ localStore });
  await mirror.waitStored(patience);
  mirror.send(Point, { x: 1 });
  const stored = mirror.waitStored(patience).then(() => true);
  while (!(await Promise.race([stored, setImmediate(false)])))
    mirror.send(Point, { x: 2 }, { latest: "cursor" });
  await mirror.waitStored(patience);
  renameSync(localStore, `${localStore}.away`);
  mirror.send(Point, { x: 3 });
  await assert.rejects(mirror.waitStored(patience), /cannot write to the local store/);
});

await test("two mirrors share a store, and the next one sends what both left", async (t) => {
  const { proxy, open, truth } = await startRoom(t);
  const localStore = newStore();
  const [a, b] = [open({ localStore }), open({ localStore })];
  await Promise.all([a, b].map((mirror) => mirror.map("m").increment("n")));
  assert.notEqual(a.clientId, b.clientId);
  await eventually("both increments", () => shown(a).n === 2n && shown(b).n === 2n);
  await cut(proxy, a);
  const outcomes = [a.map("m").set("a", 1n), b.map("m").set("b", 1n)];

  // A third, opened offline, has no slot to go on with, and shows another's state.
  await Promise.all([a, b].map((mirror) => mirror.waitStored(patience)));
  const third = open({ localStore });
  await third.waitStored(patience);
  assert.deepEqual([third.state, third.pendingMutations], ["stale", 0]);
  await Promise.all([a, b, third].map((mirror) => mirror.close({ linger: 0 })));
  assert.deepEqual((await Promise.all(outcomes)).map(codeOf), ["stored", "stored"]);

  const next = open({ localStore });
  await next.waitStored(patience);
  assert.deepEqual([shown(next), next.pendingMutations], [{ a: 1n, b: 1n, n: 2n }, 2]);
  const built = ["a", "b"].map((key) => next.map("m").compareAndSet(key, 1n, 2n));
  proxy.mend();
  assert.deepEqual((await Promise.all(built)).map(codeOf), ["confirmed", "confirmed"]);
  assert.deepEqual([await truth(), next.pendingMutations], [{ a: 2n, b: 2n, n: 2n }, 0]);
});

await test("a restart keeps deadlines, cancellations and latest keys, and predicts by name", async (t) => {
  const { proxy, startAuthority, open } = await startBoard(t);
  const localStore = newStore();
  startAuthority();
  const first = open({ localStore });
  await first.mutate("add", Shape, { id: "one" });
  proxy.silence();
  void first.mutate("add", Shape, { id: "cancelled" });
  await allSent(first);
  await cut(proxy, first);
  first.cancel(first.lastWrite);
  void first.mutate("add", Shape, { id: "late" }, { timeout: 60_000 });
  void first.mutate("add", Shape, { id: "in time" }, { timeout: 600_000 });
  void first.mutate("move", Move, { id: "one", x: 1 }, { latest: "one" });
  await first.close({ linger: 0 });

  const { now } = Date;
  t.mock.method(Date, "now", () => now() + 61_000);
  const second = open({ localStore });
  const outcomes: string[] = [];
  second.onSettled((write, outcome) => {
    const { id } = write.name === "add" ? write.read(Shape) : write.read(Move);
    outcomes.push(`${id} ${codeOf(outcome)}`);
  });
  await second.waitStored(patience);
  assert.deepEqual(shapesOf(second), ["in time", "one"]);
  assert.equal(second.collection(Shape).get("one")?.x, 1);
  void second.mutate("move", Move, { id: "one", x: 2 }, { latest: "one" });
  proxy.mend();
  await second.waitSettled(patience);
  assert.deepEqual(shapesOf(second), ["in time", "one"]);
  assert.deepEqual(outcomes, [
    "late DeadlineExceeded",
    "one Cancelled",
    "cancelled Cancelled",
    "in time confirmed",
    "one confirmed",
  ]);
});

await test("a mirror that only reads keeps its last state too", async (t) => {
  const { broker, proxy } = await startRoom(t);
  const localStore = newStore();
  const commit = broker.publish("mobs", "tests/conformance/scripts/old.fbs");
  const open = () => connect(t, proxy.url).subscribe("mobs", { localStore });
  const first = open();
  commit([{ type: "Mob", put: { id: 1 } }]);
  await first.waitVerified(patience);
  await first.waitVerified({ commit: commit([{ type: "Mob", put: { id: 2 } }]), ...patience });
  await first.close();
  proxy.cut();
  const second = open();
  const events: string[] = [];
  second.onChange(({ kind, entity }) => events.push(`${kind} ${String(entity.id)}`));
  await second.waitStored(patience);
  assert.deepEqual([second.state, second.lastCommit], ["stale", first.lastCommit]);
  const last = commit([{ type: "Mob", remove: 1 }]);
  proxy.mend();
  await second.waitVerified({ commit: last, ...patience });
  assert.deepEqual(events, ["added 1", "added 2", "removed 1"]);
});

await test("a store that cannot be used fails the mirror with the cause, and is left as it is", async (t) => {
  const { proxy, open } = await startRoom(t);
  const localStore = newStore();
  const token = "a token that two mirrors have";
  const first = open({ localStore, token });
  await first.map("m").set("k", 0n);
  await assert.rejects(open({ localStore, token }).waitStored(patience), /the same token/);
  await cut(proxy, first);
  for (const value of [1n, 2n]) {
    void first.map("m").set("k", value);
    await first.waitStored(patience);
  }
  await first.close({ linger: 0 });
  const [[log], [state]] = [".log", ".state"].map((ending) => filesIn(localStore, ending));
  await assert.rejects(open({ localStore: log }).waitStored(patience), /ENOTDIR/);

  const whole = readFileSync(log);
  const damaged = Buffer.from(whole);
  damaged[60] ^= 1;
  writeFileSync(log, damaged);
  await assert.rejects(open({ localStore, token }).waitStored(patience), /\.log is damaged at/);
  assert.deepEqual(readFileSync(log), damaged);

  // A crash can cut an append short. A state is only a copy, so a damaged one is passed over.
  writeFileSync(log, Buffer.concat([whole, whole.subarray(23, 50)]));
  writeFileSync(state, "not a state");
  const last = open({ localStore, token });
  await last.waitStored(patience);
  assert.deepEqual([last.state, last.pendingMutations, shown(last)], ["connecting", 2, { k: 2n }]);
});

await test("a state in another layout is dropped, and the pending writes are kept", async (t) => {
  const { proxy, open } = await startRoom(t);
  const localStore = newStore();
  const first = open({ localStore });
  await open({}).map("m").set("old", 1n);
  await eventually("the other client's write", () => first.map("m").has("old"));
  await cut(proxy, first);
  void first.map("m").set("new", 2n);
  await first.close({ linger: 0 });
  const [path] = filesIn(localStore, ".state");
  const [state] = (await readRecords(path)) as StoredState[];
  for (const table of state.snapshot.tables) table.rows = table.rows.slice(4);
  await replaceRecords(path, `${path}.new`, state);

  const second = open({ localStore });
  await second.waitStored(patience);
  assert.deepEqual([second.state, shown(second)], ["connecting", { new: 2n }]);
  proxy.mend();
  await second.waitSettled(patience);
  assert.deepEqual(shown(second), { old: 1n, new: 2n });
});

await test("while the store cannot be written, the mirror says so and sends nothing", async (t) => {
  const { open, truth } = await startRoom(t);
  const localStore = join(newStore(), "store");
  const mirror = open({ localStore });
  await mirror.map("m").increment("n");
  renameSync(localStore, `${localStore}.away`);
  const outcome = mirror.map("m").increment("n");
  await assert.rejects(mirror.waitStored(patience), /cannot write to the local store: ENOENT/);
  assert.deepEqual([mirror.error?.code, await truth()], ["Unavailable", { n: 1n }]);
  renameSync(`${localStore}.away`, localStore);
  assert.deepEqual([await outcome, mirror.error], [{ fate: "confirmed", result: 2n }, undefined]);
});
