// The package against a real broker and real publishers.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Bus, Grid, JsonText } from "mirrorbus";
import type { MapChange, MapValue, Mirror, Outcome } from "mirrorbus";
import { connect, mobSchema } from "./support/clients.js";
import { Chunk } from "./generated/chunks_mirrorbus.js";
import { Mob } from "./generated/old_mirrorbus.js";
import { Enter, Move, Point, Shape, Visitor } from "./generated/whiteboard_mirrorbus.js";
import { bin, Broker, eventually, patience, Program, scratchFolder } from "./support/programs.js";

const mob = (id: number, cell = 0, hp = 100) => ({ type: "Mob", cell, put: { id, hp } });
const codeOf = (outcome: Outcome) =>
  outcome.fate === "rejected" ? outcome.reason.code : outcome.fate;

const reach = (mirror: Mirror, commit: number) => mirror.waitVerified({ commit, ...patience });

await test("a large state streams in while commits go on, and a broker's restart costs no baseline", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("mobs", mobSchema);
  const bus = connect(t, broker.url);
  const mirror = bus.subscribe("mobs", { types: [Mob] });
  const directory = bus.watch("mo");
  commit(Array.from({ length: 20_000 }, (_, id) => mob(id)));
  let last = 0;
  for (let hp = 1; hp <= 30; hp++) last = commit([mob(hp * 600, 0, hp)]);
  await reach(mirror, last);
  const mobs = mirror.collection(Mob);
  assert.deepEqual([mobs.size, mobs.get(18_000)], [20_000, { id: 18_000, hp: 30 }]);
  await eventually("the listing", () => directory.topics.at(0)?.hasPublisher);

  const events: string[] = [];
  mobs.onChange(({ kind, entity }) => events.push(`${kind} ${entity.id}`));
  await broker.program.stop();
  await eventually("the mirror to go stale", () => mirror.state === "stale");
  assert.equal(mobs.size, 20_000);
  last = commit([{ type: "Mob", remove: 5 }, mob(19_000, 0, 1)]);
  await broker.start();
  await reach(mirror, last);
  assert.deepEqual(events, ["removed 5", "updated 19000"]);
  assert.deepEqual(
    [mirror.stats.baselines, mirror.stats.divergences, mirror.stats.framesRefused],
    [1, 0, 0],
  );
});

await test("a view tells leaving from being destroyed, and survives a reconnection", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("mobs", mobSchema);
  const mirror = connect(t, broker.url).subscribe("mobs", { types: [Mob], view: [1] });
  const events: string[] = [];
  const taken = () => events.splice(0).sort();
  mirror
    .collection(Mob)
    .onChange(({ kind, entity, leftView }) =>
      events.push(`${leftView ? "left" : kind} ${entity.id}`),
    );
  await reach(mirror, commit([mob(1, 1), mob(2, 1), mob(3, 2), mob(4, 3), mob(5, 1)]));
  assert.deepEqual(taken(), ["added 1", "added 2", "added 5"]);
  await reach(mirror, commit([mob(1, 2), { type: "Mob", remove: 2 }, mob(4, 1)]));
  assert.deepEqual(taken(), ["added 4", "left 1", "removed 2"]);
  mirror.setView([2]);
  await eventually("cell 2", () => mirror.hasCell(2));
  assert.deepEqual(taken(), ["added 1", "added 3", "left 4", "left 5"]);

  await broker.program.stop();
  await eventually("the mirror to go stale", () => mirror.state === "stale");
  mirror.setView([1, 2]);
  const last = commit([mob(3, 2, 7)]);
  await broker.start();
  await reach(mirror, last);
  assert.deepEqual(taken(), ["added 4", "added 5", "updated 3"]);
  mirror.viewAll();
  await eventually("every cell", () => mirror.hasCell(99));
  assert.deepEqual([mirror.stats.baselines, mirror.stats.divergences], [1, 0]);
});

await test("a chunk of several pieces arrives, and an edit of it costs few bytes", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("chunks", "tests/conformance/scripts/chunks.fbs");
  const mirror = connect(t, broker.url).subscribe("chunks", { types: [Chunk] });
  const blocks = Array.from({ length: 50_000 }, (_, i) => Math.imul(i, 0x9e3779b1) >>> 0);
  await reach(mirror, commit([{ put: { id: 1, blocks } }]));
  const { bytes } = mirror.stats;
  blocks[40_000] = 7;
  await reach(mirror, commit([{ put: { id: 1, blocks } }]));
  assert.deepEqual(mirror.collection(Chunk).get(1)?.blocks, Uint32Array.from(blocks));
  assert.ok(mirror.stats.bytes - bytes < 2000);
});

await test("a wrong token, and types that do not match, fail with their cause", async (t) => {
  const token = "a-token-of-enough-letters";
  const file = join(scratchFolder(t), "token");
  writeFileSync(file, token, { mode: 0o600 });
  const broker = await new Broker(t, ["--http-token-file", file]).start();
  broker.publish("mobs", mobSchema)([mob(1)]);
  await assert.rejects(connect(t, broker.url).subscribe("mobs").waitVerified(patience), {
    code: "Unauthenticated",
  });
  const bus = connect(t, broker.url, { token });
  const mirror = bus.subscribe("mobs", { types: [Chunk] });
  await assert.rejects(mirror.waitVerified(patience), /none of the mirror's types/);
  broker.publish("mobs", "bindings/js/test/clash.fbs")([{ put: { id: 1 } }]);
  await eventually("the other schema", () =>
    mirror.error?.message.includes("Chunk.blocks is [uint32] here and string there"),
  );
  broker.publish("mobs", "tests/conformance/scripts/chunks.fbs")([{ put: { id: 1 } }]);
  await eventually("a matching publisher", () => mirror.state === "verified");
  assert.throws(() => Bus.viaBroker("tcp://127.0.0.1:1"), /HTTP port/);
  assert.throws(() => bus.subscribe("a\nb"), /control characters/);
});

await test("mutations are predicted, rebased, rejected, and unknown once the authority forgets", async (t) => {
  const broker = await new Broker(t).start();
  const start = () =>
    new Program(t, join(bin, "mirrorbus-whiteboard"), [broker.endpoint], {
      WHITEBOARD_SECRET: "s",
    });
  const authority = start();
  const [a, b] = ["s", "s"].map((secret) => {
    const mirror = connect(t, broker.url).subscribe("whiteboard", {
      types: [Shape, Visitor],
      join: true,
      credential: secret,
    });
    mirror.addMutator("move", Move, (tx, { id, x, y }) => tx.edit(Shape, id, { x, y }));
    mirror.addMutator("add", Shape, (tx, shape) => {
      tx.put(Shape, { ...shape, layer: tx.scan(Shape).length + 1 });
    });
    mirror.send(Enter, {});
    return mirror;
  });
  const events: string[] = [];
  const shapes = a.collection(Shape);
  shapes.onChange(({ kind, entity }) => events.push(`${kind} ${entity.id} ${entity.x}`));
  const added = a.mutate("add", Shape, { id: "one" });
  assert.equal(shapes.get("one")?.layer, 1);
  assert.equal(codeOf(await added), "confirmed");
  assert.equal(codeOf(await a.mutate("move", Move, { id: "one", x: Infinity })), "InvalidArgument");
  assert.deepEqual(events.splice(0), ["added one 0", "updated one Infinity", "updated one 0"]);

  for (let i = 0; i < 50; i++)
    for (const [name, mirror] of Object.entries({ a, b }))
      void mirror.mutate("add", Shape, { id: name + String(i) });
  const input = a.send(Point, { x: 3, y: 4 });
  await Promise.all([a.waitSettled(patience), b.waitSettled(patience)]);
  await eventually(
    "both to hold everything",
    () =>
      shapes.size === 101 &&
      b.collection(Visitor).get(a.clientId ?? 0n)?.x === 3 &&
      a.inputsIncluded === input,
  );
  await eventually("the same shapes", () => b.collection(Shape).size === 101);
  assert.deepEqual([...shapes], [...b.collection(Shape)]);
  assert.equal(new Set(Array.from(shapes, ({ layer }) => layer)).size, 101);
  assert.equal(a.lobby.length, 2);

  authority.child.kill("SIGSTOP");
  const lost = a.mutate("move", Move, { id: "one", x: 9 });
  await authority.stop();
  await broker.program.stop();
  await eventually("the mirror to go stale", () => a.state === "stale");
  const later = a.mutate("add", Shape, { id: "later" });
  await broker.start();
  start();
  await eventually("the later write to be held", () => a.writesHeld);
  a.resumeWrites();
  assert.deepEqual(
    [codeOf(await lost), codeOf(await later), shapes.size],
    ["unknown", "confirmed", 1],
  );
});

await test("shared maps hold every kind of value, and count each increment once through a restart", async (t) => {
  const broker = await new Broker(t, ["--data", scratchFolder(t)]).start();
  const [a, b] = [0, 1].map(() => connect(t, broker.url).subscribe("room", { maps: true }));
  const [mine, theirs] = [a.map("m"), b.map("m")];
  const heard: MapChange[] = [];
  const own: string[] = [];
  theirs.onChange((change) => heard.push(change), /k\d/);
  mine.onChange(({ kind, key }) => own.push(`${kind} ${key}`));
  await b.waitVerified(patience);
  const values: MapValue[] = [
    true,
    -(2n ** 63n),
    0.5,
    "\ufeffé",
    new Uint8Array(100_000).fill(7),
    JsonText.of({ a: [1] }),
    "",
  ];
  values.forEach((value, i) => void mine.set(`k${i}`, value));
  assert.deepEqual(
    Array.from(mine, ([, value]) => value),
    values,
  );
  await a.waitSettled(patience);
  await eventually("the values", () => theirs.size === values.length);
  assert.deepEqual(
    heard.map(({ after, client }) => [after, client]),
    values.map((value) => [value, a.clientId]),
  );
  assert.equal(own.splice(0).length, values.length);

  assert.equal(codeOf(await mine.compareAndSet("k0", false, 1n)), "Aborted");
  assert.equal(codeOf(await mine.compareAndSet("k0", true, undefined)), "confirmed");
  assert.equal(codeOf(await mine.increment("k3")), "FailedPrecondition");
  assert.deepEqual(own, ["removed k0"]);
  await eventually("the removal", () => !theirs.has("k0"));
  assert.deepEqual(heard.at(-1), {
    kind: "removed",
    map: "m",
    key: "k0",
    before: true,
    after: undefined,
    client: a.clientId,
  });

  const sums = Array.from({ length: 150 }, () => [
    mine.increment("n"),
    theirs.increment("n"),
  ]).flat();
  await sums[0];
  await broker.program.stop();
  sums.push(mine.increment("n"));
  await broker.start();
  const results = (await Promise.all(sums)).map((outcome) =>
    outcome.fate === "confirmed" ? Number(outcome.result) : NaN,
  );
  assert.deepEqual(
    results.sort((x, y) => x - y),
    sums.map((_, i) => i + 1),
  );
  assert.equal(codeOf(await theirs.clear()), "confirmed");
  await eventually("the map to empty", () => mine.size === 0);
});

await test("a lazy value travels only when it is wanted, and its change waits for it", async (t) => {
  const broker = await new Broker(t).start();
  const [a, b] = [0, 1].map(() => connect(t, broker.url).subscribe("room", { maps: true }));
  const [mine, theirs] = [a.map("files", { lazy: true }), b.map("files")];
  const events: string[] = [];
  b.onAnyMapChange(({ kind, before, after }) =>
    events.push(`${kind} ${JSON.stringify([before, after])}`),
  );
  await mine.set("f", "one");
  assert.equal(mine.get("f"), "one");
  await eventually("the key", () => theirs.has("f"));
  assert.deepEqual([...theirs], [["f", undefined]]);
  assert.equal(await theirs.fetch("f", patience), "one");
  await mine.set("f", "two");
  await eventually("the new value", () => events.length === 3);
  assert.deepEqual(events, ["added [null,null]", 'updated [null,"one"]', 'updated ["one","two"]']);
});

await test("a grid numbers cells as C++ does", () => {
  const grid = new Grid(10);
  assert.equal(grid.cellAt([-1, 25]), (1n << 60n) | ((2n ** 29n - 1n) << 30n) | (2n ** 29n + 2n));
  assert.equal(
    grid.cellAt([0, 0, 1e99]),
    (2n << 60n) | (1n << 59n) | (1n << 39n) | (2n ** 20n - 1n),
  );
  assert.deepEqual(
    [4, 6, 8].map((distance) => grid.within([5, 5], distance).length),
    [1, 5, 9],
  );
  assert.throws(() => grid.within([0, 0, 0], Infinity), { code: "OutOfRange" });
  assert.throws(() => grid.cellAt([0, NaN]), /NaN/);
  assert.throws(() => grid.within([NaN, 0], 1), /NaN/);
});
