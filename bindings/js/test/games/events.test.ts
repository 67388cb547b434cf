// Events from `mirrorbus pub`. The vector sessions/events has the rules of delivery.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { EventInfo } from "mirrorbus";
import { Everything, Keyless } from "../generated/types_mirrorbus.js";
import { connect } from "../support/clients.js";
import { Broker, eventually, patience } from "../support/programs.js";

const schema = "tests/conformance/scripts/types.fbs";

await test("an event reads as an entity with the same fields does", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("t", schema);
  const bus = connect(t, broker.url);
  const [typed, untyped] = [bus.subscribe("t", { types: [Everything] }), bus.subscribe("t")];
  const deliver = async (lines: object[]) => {
    const options = { commit: commit(lines), ...patience };
    await Promise.all([typed.waitVerified(options), untyped.waitVerified(options)]);
  };
  await deliver([]);
  const heard: [Everything, EventInfo][] = [];
  const named: unknown[] = [];
  typed.onEvent(Everything, (event, info) => heard.push([event, info]));
  untyped.onEvent(Everything.name, (event) => named.push(event));
  assert.throws(() => typed.onEvent(Keyless, () => undefined), /not among the mirror's types/);

  const full = {
    name: "full",
    i64: "-9007199254740993",
    maybe: 0,
    place: { x: 1.5, y: -2 },
    text: "longer than a row's own sixteen bytes",
    longs: [1, -1],
    words: ["", "two"],
    item: { label: "ax", parts: [{ label: "head" }] },
    held_type: "Text",
    held: "note",
    turn: { x: 0, y: 0.6, z: 0, w: 0.8 },
  };
  const [type, bare] = ["Everything", { name: "bare" }];
  await deliver([
    { type, event: full, cell: 3, lifetime: 60 },
    { type: "Keyless", event: { n: 1 } },
    { type, event: bare },
    { type, put: full },
    { type, put: bare },
  ]);
  const entities = ["full", "bare"].map((name) => typed.collection(Everything).get(name));
  const { time } = typed.lastCommit;
  assert.deepEqual(heard, [
    [entities[0], { cell: 3n, commit: 2n, tick: 0n, time, lifetime: 60_000 }],
    [entities[1], { cell: 0n, commit: 2n, tick: 0n, time, lifetime: undefined }],
  ]);
  assert.deepEqual(named, entities);
  assert.equal(typed.eventsMissed, 0);
});

await test("a mirror that waits for a topic gets its first commit's events", async (t) => {
  const broker = await new Broker(t).start();
  const bus = connect(t, broker.url);
  const heard: string[] = [];
  const listen = (name: string) => {
    const mirror = bus.subscribe("t", { types: [Keyless] });
    mirror.onEvent(Keyless, ({ n }) => heard.push(`${name} ${n}`));
    return mirror;
  };
  const early = listen("early");
  await eventually("the broker's answer", () => early.state === "absent");
  const commit = broker.publish("t", schema);
  await early.waitVerified({ commit: commit([{ type: "Keyless", event: { n: 1 } }]), ...patience });
  await listen("late").waitVerified(patience);
  assert.deepEqual(heard, ["early 1"]);
});
