// Smooth collections and the replay of inputs, on a real mirror. Vectors check the arithmetic.
import assert from "node:assert/strict";
import { test } from "node:test";
import { idOf, refOf } from "mirrorbus";
import { encodeTable } from "../../src/schema/encode.js";
import type { Type } from "../../src/schema/type.js";
import { encodeArguments } from "../../src/writes/arguments.js";
import { Actor } from "../generated/motion_mirrorbus.js";
import { Enter, Point, Visitor } from "../generated/whiteboard_mirrorbus.js";
import { connect } from "../support/clients.js";
import { Broker, eventually, patience } from "../support/programs.js";
import { startBoard } from "../support/writers.js";

await test("an entity is shown between its commits, and until the moment of its removal", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("stage", "tests/conformance/scripts/motion.fbs");
  const mirror = connect(t, broker.url).subscribe("stage", { types: [Actor] });
  const drawn = mirror.smooth(Actor, { position: ["pos"], maxExtrapolation: 0 });
  assert.throws(
    () => mirror.smooth(Actor, { linear: ["stance"] }),
    /stance holds a bool or an enum/,
  );
  const put = (x: number) => ({ type: "Actor", put: { name: "a", pos: { x, y: 0 } } });
  await mirror.waitVerified({ ...patience, commit: commit([put(0)]) });
  const [first] = drawn;
  assert.equal(first.name, "a");
  const id = refOf(first);

  // No two of the publisher's steps, of 0.05, have another between them.
  let steps = 0;
  await eventually("a place that was never published", async () => {
    const change = put((++steps % 2) * 0.05);
    await mirror.waitVerified({ ...patience, commit: commit([change]) });
    const moment = mirror.advanceMotion();
    assert.ok(moment === undefined || moment === drawn.momentOf(id));
    const x = drawn.find(id)?.pos.x ?? 0;
    return x > 0.01 && x < 0.04;
  });

  await mirror.waitVerified({ ...patience, commit: commit([{ type: "Actor", remove: "a" }]) });
  assert.equal(mirror.collection(Actor).size, 0);
  assert.equal(drawn.find(id)?.name, "a");
  await eventually("it to go", () => {
    const gone = (mirror.advanceMotion() ?? 0n) >= mirror.lastCommit.time;
    assert.equal([...drawn].length, gone ? 0 : 1);
    return gone;
  });
});

await test("a replay gives what the authority will, which also takes a write's moment", async (t) => {
  const { startAuthority, open } = await startBoard(t);
  startAuthority();
  const mirror = open();
  const visitors = mirror.collection(Visitor);
  mirror.smooth(Visitor, { position: ["x", "y"] });
  mirror.send(Enter, { name: "ada" });
  await eventually("a visitor, and a moment", () => visitors.size && mirror.advanceMotion());
  const id = refOf([...visitors][0]);
  assert.equal(
    mirror.replay(Visitor, [], () => ({})),
    undefined,
    "the lobby names no player",
  );

  mirror.send(Enter, { name: "bob" });
  mirror.send(Point, { x: 0.1, y: 2 }, { withMoment: true });
  mirror.cancel(mirror.send(Point, { x: 9, y: 9 }));
  const predicted = mirror.replay(
    Visitor,
    [Point, Enter],
    (_, input) => ("y" in input ? { x: 0.1, y: input.y } : { name: input.name ?? "" }),
    id,
  );
  assert.equal(visitors.find(id)?.x, null);
  await eventually("the inputs", () => mirror.pendingWrites.length === 0);
  assert.deepEqual(predicted, visitors.find(id));
  assert.equal(predicted && idOf(predicted), id);
});

await test("a write's moment is its first field", () => {
  const { type } = Point as unknown as { type: Type };
  const hex = (moment?: bigint) =>
    Buffer.from(encodeArguments(type, encodeTable(type, {}), moment)).toString("hex");
  assert.equal(hex(0x0102n), `feff0300110201000000000000${hex()}`);
});
