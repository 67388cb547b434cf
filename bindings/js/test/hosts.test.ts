// The package behind proxies, and in a realm that lacks Node's globals. ../toolchains has the real tools.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { ref } from "@vue/reactivity";
import * as mirrorbus from "mirrorbus";
import { cellOf, Grid, idOf, JsonText } from "mirrorbus";
import type { Change, Mirror } from "mirrorbus";
import { WebSocket } from "ws";
import { connect, startMobs } from "./support/clients.js";
import { Mob } from "./generated/old_mirrorbus.js";
import { Broker, eventually, patience } from "./support/programs.js";

const require = createRequire(import.meta.url);

/** Wraps every object that is reached through it. */
function deepProxy<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  return new Proxy(value, { get: (...what) => deepProxy(Reflect.get(...what) as unknown) });
}

const wrappers: Record<string, <T extends object>(value: T) => T> = {
  "Vue's ref": <T>(value: T) => ref(value).value as T,
  "a plain proxy": (value) => new Proxy(value, {}),
  "a deep proxy": deepProxy,
};
for (const [name, wrap] of Object.entries(wrappers)) {
  await test(`every kind of handle works inside ${name}`, async (t) => {
    const { broker, commit } = await startMobs(t);
    const bus = wrap(connect(t, broker.url));
    const mirror = wrap(bus.subscribe("mobs", wrap({ types: [Mob], view: [1] })));
    await mirror.waitVerified(patience);
    const mobs = wrap(mirror.collection(wrap(Mob)));
    const changes: Change<Mob>[] = [];
    mobs.onChange((change) => changes.push(change));
    const last = commit([{ type: "Mob", cell: 1, put: { id: 2, hp: 7 } }]);
    await mirror.waitVerified({ commit: last, ...patience });
    const [change] = wrap(changes);
    assert.deepEqual([mirror.state, mobs.size, change.changed("hp")], ["verified", 2, true]);
    assert.throws(() => change.changedRanges("hp"), /vectors.Mob.hp is not a vector/);
    const entity = wrap([...mobs])[1];
    assert.deepEqual([mobs.find(idOf(entity)), cellOf(entity)], [{ id: 2, hp: 7 }, 1n]);
    assert.equal(idOf(change.entity), idOf(entity));

    const untyped = wrap(bus.subscribe("mobs"));
    await untyped.waitVerified(patience);
    const published = wrap(untyped.types).find((type) => type.name === Mob.name);
    assert.equal(published && untyped.collection(published).size, 2);

    const directory = wrap(bus.watch());
    await directory.waitListed(patience);
    assert.equal(directory.unreachableBrokers, 0);
    assert.equal(directory.topics[0].name, "mobs");
    assert.equal(wrap(new Grid(10)).within(wrap([5, 5]), 1).length, 1);

    const room = wrap(bus.subscribe("room", { maps: true }));
    const map = wrap(room.map("m"));
    assert.equal((await map.set("k", wrap(JsonText.of([1])))).fate, "confirmed");
    assert.deepEqual([...map], [["k", new JsonText("[1]")]]);
    room.send(wrap(Mob), wrap({ id: 3 }));
    assert.equal(wrap(room.pendingWrites)[0].read(Mob).id, 3);
  });
}

await test("in Vue a handle keeps its identity and its type", async (t) => {
  const mirror = connect(t, (await new Broker(t).start()).url).subscribe("t");
  const kept: Mirror = ref(mirror).value;
  assert.equal(kept, mirror);
});

await test("in Node, require and import give the same module", () => {
  assert.equal((require("mirrorbus") as typeof mirrorbus).Bus, mirrorbus.Bus);
});

await test("the CommonJS build works in a realm with no more than jsdom's globals", async (t) => {
  const path = join(dirname(require.resolve("mirrorbus")), "index.cjs");
  const module = { exports: {} as typeof mirrorbus };
  runInNewContext(readFileSync(path, "utf8"), {
    ...{ module, require: createRequire(path), process, WebSocket, URL, AbortController },
    ...{ atob, crypto, performance, setTimeout, clearTimeout, queueMicrotask },
  });
  const { broker } = await startMobs(t);
  const bus = module.exports.Bus.viaBroker(broker.url);
  t.after(() => bus.close({ linger: 0 }));
  const map = bus.subscribe("room", { maps: true, credential: Buffer.from("é") }).map("é");
  assert.equal((await map.set("ü", Buffer.from([1, 2]))).fate, "confirmed");
  const [[key, value]] = map;
  assert.deepEqual([key, ...(value as Uint8Array)], ["ü", 1, 2]);
  await broker.program.stop();
  await eventually("the cause", () => bus.error?.message.includes("ECONNREFUSED"));
});
