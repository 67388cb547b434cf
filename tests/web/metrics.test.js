// /metrics, as Prometheus reads it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { Bench, HTTP, players, PROGRAM, until } from "./support/program.js";

async function checkedMetrics(bench) {
  const { text } = await bench.get("/metrics");
  execFileSync("promtool", ["check", "metrics"], { input: text });
  return text;
}

test("promtool accepts the metrics, which count what happened and name no client", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP, "--limit", "view_cells=1");
  await checkedMetrics(bench);
  const name = 'a"} 1 \\n';
  const of = (figure) => bench.metric(String.raw`mirrorbus_topic_${figure}{topic="a\"} 1 \\n"}`);
  const publisher = bench.startPublisher(name);
  publisher.commit(players(7));
  const subscriber = bench.start("sub", name);
  await until(() => subscriber.output.includes('"commit":1,'));
  publisher.commit([{ remove: "p0" }]);
  await until(() => subscriber.output.includes('"commit":2,'));
  await until(
    async () => (await of("commits_total")) === 2 && (await of("worst_lag_commits")) === 0,
  );
  assert.deepEqual(
    [await of("entities"), await of("subscribers"), await of("divergences_total")],
    [6, 1, 0],
  );
  assert((await of("received_bytes_total")) > 0);
  assert((await of("baselines_total")) > 0);

  const sent = await of("sent_bytes_total");
  assert(sent > 0);
  subscriber.process.kill();
  await until(async () => (await of("subscribers")) === 0);
  assert((await of("sent_bytes_total")) >= sent, "a counter fell when a subscriber left");

  await assert.rejects(bench.run("dump", name, "--cell", "1", "--cell", "2"));
  await until(async () =>
    /^mirrorbus_refusals_total\{reason="view_cells"\} [1-9]/m.test(
      (await bench.get("/metrics")).text,
    ),
  );
  const labels = (await checkedMetrics(bench)).matchAll(/^\w+\{(\w+)=/gm);
  assert.deepEqual(new Set([...labels].map((match) => match[1])), new Set(["reason", "topic"]));
});

test("topics past the cap, or not in UTF-8, share a label whose counters never fall", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  bench.write("lines", '{"put":{"name":"a"}}');
  const script = String.raw`printf '%s\0' $'odd\xff' t{100..301} | xargs -0 -P 8 -I{} "$0" pub {} --schema game.fbs lines`;
  assert.equal((await bench.spawn("bash", "-c", script, PROGRAM).ended).code, 0);
  const text = await checkedMetrics(bench);
  assert.equal(text.match(/^mirrorbus_topic_entities\{/gm).length, 201);
  assert.equal(await bench.metric('mirrorbus_topic_entities{topic=""}'), 3);

  await bench.run("rm", "t301");
  await until(async () => (await bench.metric("mirrorbus_unlabelled_topics")) === 2);
  assert.equal(await bench.metric('mirrorbus_topic_entities{topic=""}'), 2);
  assert.equal(await bench.metric('mirrorbus_topic_commits_total{topic=""}'), 3);
});
