// node overhead.js: what an open inspector costs replication. 100,000 entities go from `pub` through
// a broker to `sub`, with 500 changed in each of 60 commits a second. Rounds with and without the
// inspector alternate. The page's requests are made from here, since a browser would compete for
// the same cores.
import { setTimeout as sleep } from "node:timers/promises";
import { Bench, HTTP, players, until } from "./support/program.js";

const [ENTITIES, CHANGES, RATE, ROUND_SECONDS, ROUNDS] = [100000, 500, 60, 5, 3];
const MIRROR_LIFE_MS = 6000;

const bench = await new Bench({ after() {} }).startBroker(...HTTP);
const publisher = bench.startPublisher("t");
const subscriber = bench.start("sub", "t");
let latencies = [];
let tick = 0;

async function commitFor(seconds) {
  const start = performance.now();
  for (let i = 1; i <= RATE * seconds; ++i, ++tick) {
    const patch = (_, n) =>
      `{"patch":{"name":"p${(tick * 7919 + n * 199) % ENTITIES}","x":${tick}}}`;
    publisher.commit(Array.from({ length: CHANGES }, patch));
    await sleep(start + (1000 * i) / RATE - performance.now());
  }
}

// At the page's own pace, without unpacking the answers.
async function repeat(target, period, signal) {
  while (!signal.aborted) {
    const start = performance.now();
    const { status } = await bench.get(target);
    if (status !== 200) throw new Error(`${target}: ${status}`);
    const took = performance.now() - start;
    await sleep(Math.max(period - took, 2 * took));
  }
}

try {
  publisher.commit(players(ENTITIES));
  await until(() => subscriber.output.includes('"verified":true'));
  subscriber.process.stdout.removeAllListeners("data").on("data", (text) => {
    const now = performance.timeOrigin + performance.now();
    for (const [, time] of text.matchAll(/"time":([\d.]+)\}/g)) latencies.push(now - 1000 * time);
  });
  const results = { closed: [], open: [] };
  for (let round = 0; round < 2 * ROUNDS; ++round) {
    const inspector = round % 2 === 0 ? "closed" : "open";
    const looking = new AbortController();
    if (inspector === "closed") looking.abort();
    const requests = [
      repeat("/api/entities?topic=t", 200, looking.signal),
      repeat("/api/report?topic=t", 500, looking.signal),
    ];
    await commitFor(1);
    latencies = [];
    await commitFor(ROUND_SECONDS);
    results[inspector].push(...latencies);
    looking.abort();
    await Promise.all(requests);
    if (inspector === "open" && round + 1 < 2 * ROUNDS) await sleep(MIRROR_LIFE_MS);
  }
  for (const [inspector, all] of Object.entries(results)) {
    const at = (share) => all.sort((a, b) => a - b)[Math.floor(share * all.length)].toFixed(2);
    console.log(
      `inspector ${inspector}: ${all.length} frames for ${ROUNDS * ROUND_SECONDS * RATE} commits, median ${at(0.5)} ms, 99% ${at(0.99)} ms`,
    );
  }
} finally {
  await bench.close();
}
