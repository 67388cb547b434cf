// Quaternions, against what C++ stores for the same values.
import assert from "node:assert/strict";
import { test } from "node:test";
import { decodeField } from "../src/schema/decode.js";
import { encodeField, encodeTable } from "../src/schema/encode.js";
import type { Type } from "../src/schema/type.js";
import { Body } from "./generated/rig_mirrorbus.js";
import type { Quat } from "./generated/rig_mirrorbus.js";
import { connect } from "./support/clients.js";
import { Broker, patience } from "./support/programs.js";

const { type } = Body as unknown as { type: Type };
const [, rotation] = type.fields;
const precision = 1 / 720;

const readBack = (value: object) => decodeField(rotation, encodeField(rotation, value)) as Quat;

/** Seeded. In most, several components are within a few steps of being the largest. */
function rotations(count: number): Quat[] {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  return Array.from({ length: count }, () => {
    const spread = Math.floor(4 * random()) * precision;
    const [x, y, z, w] = Array.from({ length: 4 }, () => {
      const signed = 2 * random() - 1;
      return Math.fround(random() < 0.5 ? signed : Math.sign(signed) + spread * random());
    });
    return { x, y, z, w };
  });
}

await test("a quaternion reads back within two steps, and then keeps its bytes", () => {
  const names = ["x", "y", "z", "w"] as const;
  for (const given of rotations(5000)) {
    const read = readBack(given);
    const sign = Math.sign(names.reduce((sum, name) => sum + given[name] * read[name], 0));
    const length = Math.hypot(...names.map((name) => given[name]));
    for (const name of names)
      assert.ok(Math.abs(read[name] - (sign * given[name]) / length) <= 2 * precision);
    assert.deepEqual(encodeField(rotation, read), encodeField(rotation, given));
  }
});

await test("zeros and the identity are exact, and a number that is not finite is refused", () => {
  assert.deepEqual(readBack({}), { x: 0, y: 0, z: 0, w: 0 });
  assert.deepEqual(readBack({ w: -2 }), { x: 0, y: 0, z: 0, w: 1 });
  const refused: [object, RegExp][] = [
    [{ rotation: { x: NaN } }, /Body.rotation: NaN is out of range \(a quaternion must be finite/],
    [{ joints: [{ w: 1e300 }] }, /Body.joints: Infinity is out of range/],
    [{ bone: { turn: { w: "1" } } }, /Body.bone.turn.w must be a number/],
  ];
  for (const [value, message] of refused) assert.throws(() => encodeTable(type, value), message);
});

await test("a prediction has the quaternions that a C++ publisher stores", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("rig", "tests/unit/schema/fbs/rig.fbs");
  const mirror = connect(t, broker.url).subscribe("rig", { types: [Body] });
  const given = rotations(500);
  // Each body takes another rotation in the second commit, which sends it as a change.
  for (const shift of [0, 1]) {
    const bodies = given.map((_, id) => {
      const turn = given[(id + shift) % given.length];
      const fine = { w: turn.w, axis: { parts: [turn.x, turn.y, turn.z] } };
      return { id, rotation: turn, fine, joints: [turn, given[0]], bone: { turn } };
    });
    await mirror.waitVerified({ commit: commit(bodies.map((put) => ({ put }))), ...patience });
    for (const body of bodies) {
      const predicted = encodeTable(type, body).map((stored, i) => {
        const field = type.fields[i];
        return [field.name, decodeField(field, stored)];
      });
      assert.deepEqual(mirror.collection(Body).get(body.id), Object.fromEntries(predicted));
    }
  }
});
