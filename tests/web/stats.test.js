// `mirrorbus stats` and `mirrorbus top`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { Bench, HTTP, PATIENCE_MS, players, PROGRAM, until } from "./support/program.js";

test("stats has a row for each subscriber, and shows which one is stalled", async (t) => {
  const bench = await new Bench(t).startBroker("--client-timeout", "300");
  await bench.publish("other", players(1));
  const publisher = bench.startPublisher("arena", "--rate", "200");
  publisher.commit(players(5));
  const subscribers = [bench.start("sub", "arena"), bench.start("sub", "arena")];
  await bench.untilLive("arena", 2);
  subscribers[0].process.kill("SIGSTOP");

  let hp = 0;
  const report = await until(async () => {
    for (let i = 0; i < 20; ++i) publisher.commit([{ patch: { name: "p0", hp: ++hp } }]);
    await until(() => subscribers[1].output.includes(`"commit":${hp + 1},`));
    const latest = JSON.parse(await bench.run("stats", "--json", "are"));
    return latest.topics[0].subscribers.some(({ state }) => state === "stalled") && latest;
  });
  assert.deepEqual([report.topic_count, report.topics.length], [2, 1]);
  const [arena] = report.topics;
  assert.deepEqual(
    [arena.topic, arena.types, arena.entities, arena.commit],
    ["arena", ["game.Player"], 5, hp + 1],
  );
  const [live, stalled] = arena.subscribers.sort((a, b) => a.lag - b.lag);
  assert.deepEqual([live.state, stalled.state], ["live", "stalled"]);
  assert(stalled.window_frames > 0 && stalled.window_frames <= stalled.max_window_frames);
  assert(stalled.lag >= stalled.window_frames);
  assert.equal(arena.worst_lag, stalled.lag);
  assert(stalled.lag_us > live.lag_us);
  assert.equal(arena.worst_lag_us, stalled.lag_us);
  assert(live.link.bytes_sent > live.bytes_out);

  const table = await bench.run("stats");
  assert.match(table, /^ +5 .* arena\n +1 .* other\n/m);
  assert.match(table, /stalled +\d+ +\d+\/64 +[\d.]+m?s +[\d.]+m?s .* arena$/m);
});

test("a relay shows its upstream's link, and the age of a frozen publisher's state", async (t) => {
  const root = await new Bench(t).startBroker("--client-timeout", "300");
  const relay = await new Bench(t).startBroker("--upstream", root.endpoint, ...HTTP);
  const publisher = root.startPublisher("arena");
  publisher.commit(players(5));
  relay.start("sub", "arena");
  await relay.untilLive("arena", 1);
  publisher.process.kill("SIGSTOP");
  const age = 'mirrorbus_topic_age_seconds{topic="arena"}';
  await until(async () => (await relay.metric(age)) > 1);
  assert((await relay.metric(age)) < PATIENCE_MS / 1000, "it is not in seconds");
  execFileSync("promtool", ["check", "metrics"], { input: (await relay.get("/metrics")).text });
  const upstream = (name) =>
    relay.metric(`mirrorbus_upstream_${name}{endpoint="${root.endpoint}"}`);
  assert((await upstream("round_trip_seconds")) > 0);
  assert.match(await relay.run("stats"), /^upstream tcp:\S+: RTT [\d.]+m?s, /m);
  const [atRoot] = JSON.parse(await root.run("stats", "--json")).topics;
  assert(atRoot.publisher_link.bytes_received > atRoot.bytes_in);

  const received = await upstream("received_bytes_total");
  assert(received > 0);
  root.broker.process.kill();
  await until(async () => (await upstream("connected")) === 0);
  assert((await upstream("received_bytes_total")) >= received);
  assert.match(await relay.run("stats"), /^upstream tcp:\S+: not connected, /m);
});

test("top fits the terminal, keeps names as text, and restores the screen on q", async (t) => {
  const bench = await new Bench(t).startBroker();
  for (const topic of ["a", "b", "c", "d", "e"]) await bench.publish(topic, players(1));
  const publisher = bench.startPublisher("z\u009b2J");
  const top = bench.spawn(
    "script",
    "-qefc",
    `stty rows 10 cols 100; '${PROGRAM}' top --interval 0.1`,
    "/dev/null",
  );
  const lastScreen = () => top.output.split("\x1b[H").at(-1);
  await until(() => {
    publisher.commit(players(2));
    return /TOPIC.*\r\n +2 +[1-9]\d* .* z[^]*and 3 more/.test(lastScreen());
  });
  assert(top.output.split("\x1b[H").every((screen) => screen.split("\n").length <= 10));
  top.process.stdin.write("q");
  const { code, output } = await top.ended;
  assert.equal(code, 0);
  assert(output.endsWith("\x1b[?25h\x1b[?1049l"));
  assert(!output.includes("\u009b"));
});

test("into a pipe top prints plain reports, and it outlasts the broker", async (t) => {
  const bench = await new Bench(t).startBroker();
  await bench.publish("before", players(1));
  const plain = bench.start("top", "--interval", "0.1");
  const json = bench.start("top", "--json", "--interval", "0.1");
  await until(() => plain.output.includes("before\n") && json.output.includes("\n"));
  assert.equal(JSON.parse(json.output.split("\n")[0]).topics[0].topic, "before");

  bench.broker.process.kill();
  await plain.says(/connection refused/);
  assert.equal((await bench.start("stats", "--timeout", "0.1").ended).code, 1);
  await bench.startBroker();
  await bench.publish("after", players(1));
  await until(() => plain.output.includes("after\n"));
  plain.process.kill("SIGINT");
  assert.equal((await plain.ended).code, 0);
  assert(!plain.output.includes("\x1b"));
});
