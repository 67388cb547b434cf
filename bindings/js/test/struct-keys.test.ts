// Entities whose key is a struct, in a schema with flatc's newer syntax.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "./support/clients.js";
import { Chunk } from "./generated/current_mirrorbus.js";
import { Broker, patience } from "./support/programs.js";

const spot = (x: number, ...y: number[]) => ({ x, y: Float32Array.from(y) });

await test("an entity is found by the value of its struct key", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("chunks", "tests/unit/schema/fbs/current.fbs");
  const mirror = connect(t, broker.url).subscribe("chunks", { types: [Chunk] });
  const chunks = mirror.collection(Chunk);
  const first = commit([
    { put: { spot: { x: 1, y: [2, 3] }, title: "a", wide_type: 1000, wide: { lit: true } } },
    { put: { spot: { x: 1, y: [2, -3] }, title: "b" } },
  ]);
  await mirror.waitVerified({ commit: first, ...patience });
  assert.deepEqual(chunks.get(spot(1, 2, 3))?.wide, { kind: "Lamp", value: { lit: true } });
  assert.equal(chunks.get(spot(1, 2, -3))?.title, "b");

  const second = commit([{ remove: { x: 1, y: [2, 3] } }]);
  await mirror.waitVerified({ commit: second, ...patience });
  assert.deepEqual([chunks.size, chunks.get(spot(1, 2, 3))], [1, undefined]);
});
