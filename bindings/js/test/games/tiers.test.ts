// Views whose cells update at different rates.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Grid, GridTiers } from "mirrorbus";
import { Mob } from "../generated/old_mirrorbus.js";
import { connect, mobSchema } from "../support/clients.js";
import { Broker, eventually, patience } from "../support/programs.js";

const mob = (id: number, cell: number, hp: number) => ({ type: "Mob", cell, put: { id, hp } });

await test("a far tier trails, and an entity that crosses tiers is one update", async (t) => {
  const broker = await new Broker(t).start();
  const commit = broker.publish("mobs", mobSchema);
  const tiers = [{ cells: [1] }, { cells: [1, 2], maxRate: 0.001 }];
  const mirror = connect(t, broker.url).subscribe("mobs", { types: [Mob], tiers });
  const mobs = mirror.collection(Mob);
  const reach = (number: number) =>
    eventually("the commit", () => mirror.lastCommit.number === BigInt(number));
  let hp = 0;
  let last: number;
  do {
    assert.ok(++hp < 10, "the far tier never trailed");
    await reach((last = commit([mob(1, 1, hp), mob(2, 2, hp)])));
  } while (mirror.tiers[1].commit.number === BigInt(last));
  assert.deepEqual([mirror.state, mobs.get(1)?.hp, mobs.get(2)?.hp], ["verified", hp, hp - 1]);
  assert.deepEqual(
    [0, 1, 2, 3].map((cell) => mirror.tierOf(cell)),
    [0, 0, 1, undefined],
  );
  const [near, far] = mirror.tiers;
  assert.ok(near.age < far.age && far.age < Infinity);
  await assert.rejects(mirror.waitVerified({ commit: last, timeout: 0 }));

  const events: string[] = [];
  mobs.onChange(({ kind, entity }) => events.push(`${kind} ${entity.id}`));
  await reach((last = commit([mob(1, 2, 50)])));
  assert.deepEqual(events, ["updated 1"]);

  mirror.setTiers([{ cells: [2] }, { cells: [1], maxRate: 5 }]);
  await mirror.waitVerified({ commit: last, ...patience });
  assert.deepEqual([mobs.get(2)?.hp, mirror.tierOf(1), mirror.stats.divergences], [hp, 1, 0]);

  assert.throws(mirror.setTiers.bind(mirror, []), /1 to 8 tiers/);
  assert.throws(mirror.setTiers.bind(mirror, [tiers[1], tiers[0]]), /higher rate/);
  assert.throws(mirror.setTiers.bind(mirror, [{ cells: [1n << 63n] }]), /private/);
  assert.throws(() => connect(t, broker.url).subscribe("mobs", { view: [1], tiers }), /not both/);
});

await test("the grid makes tiers from distances", () => {
  const grid = new Grid(10);
  const at = (...squares: number[][]) => squares.map(([x, y]) => grid.cellAt([10 * x, 10 * y]));
  const view = new GridTiers(grid, [{ distance: 1 }, { distance: 4, maxRate: 2 }], 4);
  assert.ok(view.moveTo([5, 5]));
  assert.deepEqual(view.tiers, [
    { cells: at([0, 0]), maxRate: 0 },
    { cells: at([-1, 0], [0, -1], [0, 1], [1, 0]), maxRate: 2 },
  ]);
  assert.ok(!view.moveTo([7, 5]));
  assert.ok(view.moveTo([8, 5]));
  assert.deepEqual(view.tiers[0].cells, at([0, 0], [1, 0]));
  assert.throws(() => new GridTiers(grid, [{ distance: 4 }, { distance: 1 }], 0), /must rise/);
});
