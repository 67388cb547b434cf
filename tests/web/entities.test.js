// What the inspector's page is told about a topic's entities.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Bench, HTTP, players, until } from "./support/program.js";

const ZOO = `
  enum Mood : byte { Calm, Wild }
  struct Vec { x:float; y:float; tail:[short:2]; }
  table Stats { speed:double = 7; next:Stats; }
  union Gear { Stats }
  table Beast {
    name:string (key); big:ulong; mood:Mood; pos:Vec; stats:Stats; maybe:int = null;
    gear:Gear; blob:[ubyte]; note:string; tame:bool;
  }
  root_type Beast;`;

const BEASTS = [
  '{"put":{"name":"Ann \\"a,}\\\\","big":18446744073709551615,"mood":"Wild","pos":{"x":0.1,"y":2,"tail":[1,-2]},"maybe":0}}',
  {
    put: {
      name: "bo bo",
      big: 5,
      pos: { x: "nan", y: 1, tail: [0, 0] },
      stats: { speed: 9 },
      gear_type: "Stats",
      gear: { speed: 1 },
    },
    cell: 4,
  },
  {
    put: {
      name: "cy",
      pos: { x: 5, y: -3, tail: [0, 3] },
      stats: {},
      blob: Array(5000).fill(7),
      note: `x${"é".repeat(4000)}end`,
    },
  },
];

test("every kind of field can be shown, filtered and plotted", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  bench.write("game.fbs", ZOO);
  await bench.publish("zoo", BEASTS);
  const ask = async (query) => (await bench.entities({ topic: "zoo", ...query })).json().collection;

  const { columns, rows, plot } = await ask();
  const [ann, bo, cy] = rows.map(({ values }) =>
    Object.fromEntries(columns.map(({ name }, i) => [name, values[i]])),
  );
  assert.deepEqual(
    [JSON.parse(ann.name), ann.big, ann.stats, ann.maybe],
    ['Ann "a,}\\', "18446744073709551615", null, "0"],
  );
  assert.deepEqual([bo.gear_type, bo.gear, bo.tame], ['"Stats"', '{"speed":1}', "false"]);
  assert.deepEqual(
    [cy.blob.bytes, cy.note.bytes, JSON.parse(cy.note.start)],
    [5000, 8004, `x${"é".repeat(127)}`],
  );

  assert.deepEqual(
    [plot.x, plot.y],
    [
      { name: "pos.x", low: Math.fround(0.1), high: 5 },
      { name: "pos.y", low: -3, high: 2 },
    ],
  );
  assert.equal(Buffer.from(plot.points, "base64").toString("hex"), "0000ffffffff0000");
  assert.deepEqual((await ask({ x: "stats.speed", y: "big" })).plot.x, {
    name: "stats.speed",
    low: 7,
    high: 9,
  });

  for (const [filter, initials] of Object.entries({
    ANN: "A",
    '"bo b"': "b",
    '"a,}\\"': "A",
    éend: "c",
    "name:c": "c",
    "name=c": "",
    'name="bo bo"': "b",
    "mood != Wild": "bc",
    "pos.x = 0.1": "A",
    "pos.x>=0 pos.y<0": "c",
    "pos.tail[1] < 0": "A",
    "big=18446744073709551615": "A",
    "big=18446744073709551614": "",
    "maybe <= 0": "A",
    "stats.speed > 7": "b",
    "cell=4": "b",
    "http://nowhere": "",
  })) {
    assert.equal(
      (await ask({ filter })).rows.map(({ values }) => values[0][1]).join(""),
      initials,
      filter,
    );
  }
  for (const [query, cause] of [
    [{ filter: "name > 3" }, /name is not a numeric field/],
    [{ filter: "big < few" }, /big < needs a number/],
    [{ filter: "a ".repeat(17) }, /16 terms/],
    [{ rows: 201 }, /rows must be a number from 0 to 200/],
    [{ first: -1 }, /first must be a number/],
  ]) {
    const { status, text } = await bench.entities({ topic: "zoo", ...query });
    assert.equal(status, 400);
    assert.match(text, cause);
  }
});

test("a topic whose name is not UTF-8 can be inspected", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  bench.write("lines", '{"put":{"name":"a"}}');
  await bench.spawn(
    "bash",
    "-c",
    String.raw`"$0" pub $'odd\xff' --schema game.fbs lines`,
    bench.broker.process.spawnfile,
  ).ended;
  const [{ topic }] = (await bench.get("/api/report")).json().topics;
  assert.equal(topic, "odd\ufffd");
  assert.equal((await bench.entities({ topic })).json().collection.matches, 1);
});

test("the inspector's mirrors are rate-limited, and go when nobody looks", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  await bench.publish("t", players(1));
  await bench.entities({ topic: "t" });
  const subscribers = async () =>
    JSON.parse(await bench.run("stats", "--json")).topics[0].subscribers;
  assert.deepEqual(
    (await subscribers()).map((row) => row.min_interval_us),
    [200000],
  );
  await until(async () => (await bench.get("/api/report")).json().topics[0].subscriber_count === 1);
  await until(async () => (await bench.get("/api/report")).json().topics[0].subscriber_count === 0);
});

test("looking at a topic does not keep it once it is removed", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  await bench.publish("t", players(1));
  await bench.entities({ topic: "t" });
  await bench.run("rm", "t");
  await until(async () => /no such topic/.test((await bench.get("/api/entities?topic=t")).text));
});

test("a ninth topic waits for one of eight to be left", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  const topics = [..."123456789"];
  await Promise.all(topics.map((topic) => bench.publish(topic, players(1))));
  const ask = (topic) => bench.get(`/api/entities?topic=${topic}`);
  await until(async () =>
    (await Promise.all(topics.map(ask))).some(({ text }) => /8 topics at once/.test(text)),
  );
  for (const topic of topics) await until(async () => (await ask(topic)).status === 200);
});

test("a quaternion can be shown and filtered, and is not plotted as a position", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  bench.write(
    "game.fbs",
    `struct Quat { x:float; y:float; z:float; w:float; }
     table Body (entity) { id:int (key); turn:Quat (quaternion); x:float; y:float; }`,
  );
  const turned = { put: { id: 1, turn: { x: 0, y: 3, z: 0, w: 4 } } };
  await bench.publish("bodies", [turned, { put: { id: 2 } }]);
  const response = await bench.entities({ topic: "bodies", filter: "turn.w>0.7" });
  const { rows, plot } = response.json().collection;
  assert.deepEqual(
    rows.map(({ values }) => values[1]),
    ['{"x":0,"y":0.6,"z":0,"w":0.8}'],
  );
  assert.deepEqual([plot.x.name, plot.y.name], ["x", "y"]);
});
