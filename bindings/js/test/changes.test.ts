// What listeners are told.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, startMobs } from "./support/clients.js";
import { Mob } from "./generated/old_mirrorbus.js";
import { eventually, patience } from "./support/programs.js";

const mob = (id: number, cell: number) => ({ type: "Mob", cell, put: { id } });
const removal = (id: number) => ({ type: "Mob", remove: id });

await test("a removal has its cause, or says that this is unknown", async (t) => {
  const { broker, commit } = await startMobs(t);
  const bus = connect(t, broker.url);
  const mirrors = [[1, 2], undefined].map((view) => bus.subscribe("mobs", { types: [Mob], view }));
  const [viewed, whole] = mirrors.map((mirror) => {
    const causes: Record<number, string> = {};
    mirror.collection(Mob).onChange(({ entity, cause, leftView }) => {
      if (cause) causes[entity.id] = `${cause} ${leftView}`;
    });
    return causes;
  });
  const reach = (last: number) =>
    Promise.all(mirrors.map((mirror) => mirror.waitVerified({ commit: last, ...patience })));
  await reach(commit([mob(2, 1), mob(3, 1), mob(4, 1), mob(5, 1), mob(6, 2)]));
  await reach(commit([removal(2), mob(3, 9)]));
  await broker.program.stop();
  await eventually("the mirror to go stale", () => mirrors[0].state === "stale");
  mirrors[0].setView([1]);
  const last = commit([removal(4), mob(5, 9)]);
  await broker.start();
  await reach(last);
  assert.deepEqual(viewed, {
    2: "destroyed false",
    3: "leftView true",
    4: "unknown false",
    5: "unknown false",
    6: "leftView true",
  });
  assert.deepEqual(whole, { 2: "destroyed false", 4: "destroyed false" });
});

await test("the dot of a pattern matches every character of a key", async (t) => {
  const { broker } = await startMobs(t);
  const map = connect(t, broker.url).subscribe("room", { maps: true }).map("m");
  const heard: string[] = [];
  map.onChange(({ key }) => heard.push(key), /user\/.*/m);
  const matching = ["user/a\nb", "user/\r", "user/\u2028"];
  for (const key of [...matching, "x\nuser/a"]) await map.set(key, true);
  assert.deepEqual(heard, matching);
});
