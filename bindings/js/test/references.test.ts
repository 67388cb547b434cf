// Typed references to entities. The compiler checks most of this.
import assert from "node:assert/strict";
import { test } from "node:test";
import { idOf, refOf, type Init } from "mirrorbus";
import { Deer, Wolf } from "./generated/hunt_mirrorbus.js";
import { connect } from "./support/clients.js";
import { Broker, patience } from "./support/programs.js";

await test("a reference finds its entity, and passes for no other type's", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("hunt", "tests/unit/schema/fbs/hunt.fbs");
  const mirror = connect(t, broker.url).subscribe("hunt", { types: [Deer, Wolf] });
  const put = (type: string, put: object) =>
    mirror.waitVerified({ commit: commit([{ type, put }]), ...patience });
  const [herd, wolves] = [mirror.collection(Deer), mirror.collection(Wolf)];
  await put("Deer", { tag: 7 });
  const [deer] = herd;
  await put("Wolf", { name: "grey", target: String(refOf(deer)) });
  const [wolf] = wolves;
  assert.ok(wolf.target !== null);
  assert.equal(herd.find(wolf.target), deer);
  assert.equal(wolves.find(idOf(wolf)), wolf);
  assert.equal(mirror.collection(Deer.name).find(wolf.target), deer);
  // @ts-expect-error: this refers to a deer.
  assert.equal(wolves.find(wolf.target), undefined);
  ({ target: refOf(deer), leader: 0 }) satisfies Init<Wolf>;
  // @ts-expect-error: the target is a deer.
  ({ target: refOf(wolf) }) satisfies Init<Wolf>;
});
