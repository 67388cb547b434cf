// The package against a real broker, over links that are narrow, long or cut.
// They count bytes and commits. Times appear only as limits that a fault passes many times over.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, describe, test } from "node:test";
import type { TestContext } from "node:test";
import type { Bus, Mirror, SubscribeOptions } from "mirrorbus";
import { launchChromium } from "./support/browser.js";
import { connect, startMobs } from "./support/clients.js";
import { Chunk } from "./generated/chunks_mirrorbus.js";
import { openPage } from "./support/page.js";
import { Broker, eventually, patience } from "./support/programs.js";
import { LinkProxy } from "./support/proxy.js";

declare const mirrorbus: { Bus: typeof Bus };

/** 256 and 32 kbit/s. */
const narrow = 32_000;
const narrowest = 4000;

/** It has `bytes` that do not compress. */
const chunk = (id: number, bytes: number) => ({
  cell: 1,
  put: { id, blocks: [...new Uint32Array(new Uint8Array(randomBytes(bytes)).buffer)] },
});

async function setUp(t: TestContext, rate: number, roundTrip = 40) {
  const broker = await new Broker(t).start();
  const commit = broker.publish("chunks", "tests/conformance/scripts/chunks.fbs");
  const proxy = await new LinkProxy().start(t, broker.url);
  proxy.up.rate = proxy.down.rate = rate;
  proxy.roundTrip = roundTrip;
  const near = connect(t, broker.url);
  const publish = async (lines: object[]) => {
    const mirror = near.subscribe("chunks");
    const number = commit(lines);
    await mirror.waitVerified({ commit: number, ...patience });
    await mirror.close();
    return number;
  };
  const far = connect(t, proxy.url, { timeout: undefined });
  await eventually("a session", () => far.link.bytesReceived > 0);
  // A slow start has spare attempts, which are not reconnections.
  proxy.connections = 1;
  return { broker, commit, publish, proxy, near, far };
}

const within = (value: number, least: number, most: number, what: string) => {
  assert.ok(value >= least && value <= most, `${what} is ${value}, outside ${least} to ${most}`);
};

const median = (list: number[]) => [...list].sort((a, b) => a - b)[list.length >> 1];

/** Reads a figure until `done` settles. A stall of this process spoils only a few readings. */
async function medianUntil(done: Promise<unknown>, read: () => number): Promise<number> {
  const readings = [read()];
  const timer = setInterval(() => readings.push(read()), 50);
  await done.finally(() => {
    clearInterval(timer);
  });
  return median(readings.filter(Boolean));
}

async function cutAfter(proxy: LinkProxy, mirror: Mirror, bytes: number): Promise<void> {
  await eventually(`${bytes} bytes`, () => mirror.stats.bytes >= bytes);
  proxy.cut();
  await eventually("the cut to be noticed", () => mirror.error);
  proxy.mend();
}

// Starting a browser holds up this process, and with it the proxies.
const page = await openPage({ after }, await launchChromium({ after }));

await describe("a narrow link", { concurrency: true }, () => {
  void test("a join at 256 kbit/s takes each byte once, and the counters say what arrived", async (t) => {
    const { publish, proxy, far } = await setUp(t, narrow);
    await publish(Array.from({ length: 40 }, (_, id) => chunk(id, 4000)));
    const mirror = far.subscribe("chunks");
    const rate = await medianUntil(mirror.waitVerified(patience), () => far.link.receiveRate);
    assert.equal(proxy.connections, 1);
    within(proxy.down.bytes / 160_000, 1, 1.2, "the share that crossed");
    within(mirror.stats.bytes, 160_000, far.link.bytesReceived, "the mirror's count");
    within(far.link.bytesReceived / proxy.down.bytes, 0.97, 1, "the bus's count");
    // The proxy also counts the HTTP request, and 6 bytes of WebSocket framing for each small ack.
    within(far.link.bytesSent / proxy.up.bytes, 0.6, 1.2, "the count of what was sent");
    within(rate, narrow / 4, narrow * 4, "the rate");
    within(far.link.roundTrip, 40, 2000, "the round trip");
  });

  void test("at 32 kbit/s and a round trip of 3 s, a join and a write keep their session", async (t) => {
    const { publish, proxy, far } = await setUp(t, narrowest, 3000);
    await publish([chunk(1, 16_000)]);
    const [mirror, room] = [far.subscribe("chunks"), far.subscribe("room", { maps: true })];
    const written = room.map("m").set("k", new Uint8Array(randomBytes(16_000)));
    await mirror.waitVerified({ timeout: 2 * patience.timeout });
    within(mirror.stats.bytes / 16_000, 1, 1.2, "the share that arrived");
    assert.equal((await written).fate, "confirmed");
    assert.equal(proxy.connections, 1);
    within(room.stats.bytes / 16_000, 1, 1.4, "the share of the write that came back");
    within(far.link.bytesSent / 16_000, 1, 2, "the share that was sent, with heartbeats");
    within(far.link.roundTrip, 3000, 9000, "the round trip");
  });

  void test("with default settings it connects through TLS at a round trip of 3 s", async (t) => {
    const { broker, commit } = await startMobs(t);
    const proxy = await new LinkProxy().start(t, broker.url);
    proxy.roundTrip = 3000;
    proxy.handshakes = 3;
    const mirror = connect(t, proxy.url, { timeout: undefined }).subscribe("mobs");
    const states: string[] = [];
    await mirror.waitVerified({ timeout: 2 * patience.timeout });
    mirror.onState((state) => states.push(state));
    await mirror.waitVerified({ commit: commit([{ type: "Mob", put: { id: 2 } }]), ...patience });
    assert.deepEqual(states, []);
  });

  void test("a page joins through a cut, writes, and has the figures of its link", async (t) => {
    const { publish, proxy, far } = await setUp(t, narrow, 150);
    await far.close();
    await publish(Array.from({ length: 40 }, (_, id) => chunk(id, 4000)));
    const before = proxy.down.bytes;
    const result = page.evaluate(async (url) => {
      const bus = mirrorbus.Bus.viaBroker(url);
      const mirror = bus.subscribe("chunks", { maxRate: 1 });
      const causes = new Set<string>();
      mirror.onState(() => mirror.error && causes.add(mirror.error.message));
      await mirror.waitVerified({ timeout: 60_000 });
      mirror.setMaxRate(0);
      const value = crypto.getRandomValues(new Uint8Array(60_000));
      const { fate } = await bus.subscribe("room", { maps: true }).map("m").set("k", value);
      const clockError = Number(mirror.publisherTime()) / 1000 - Date.now();
      const { bytes } = mirror.stats;
      return { fate, clockError, bytes, age: mirror.age(), link: bus.link, causes: [...causes] };
    }, proxy.url);
    await eventually("half of the join", () => proxy.down.bytes > 80_000);
    proxy.cut();
    proxy.mend();
    const { fate, clockError, age, bytes, link, causes } = await result;
    assert.deepEqual(
      [fate, ...causes],
      ["confirmed", `no connection to ${proxy.url}/ws: the connection closed with code 1006`],
    );
    within(bytes / 160_000, 1, 1.2, "the share that arrived");
    within(link.bytesReceived / (proxy.down.bytes - before), 0.95, 1, "the bus's count");
    within(link.bytesSent / 60_000, 1, 1.8, "the share that was sent, with acks");
    for (const rate of [link.sendRate, link.receiveRate])
      within(rate, narrow / 4, narrow * 4, "a rate");
    within(link.roundTrip, 150, 3000, "the round trip");
    within(age, 0, 5000, "the age");
    within(clockError, -1000, 1000, "the clock's error");
  });

  const joins: [string, SubscribeOptions, number][] = [
    ["a stream", {}, 100],
    ["a view's stream", { view: [1] }, 100],
    ["one large frame", {}, 1],
  ];
  for (const [name, options, count] of joins) {
    void test(`${name} that is cut twice goes on from where it was`, async (t) => {
      const { publish, commit, proxy, far } = await setUp(t, 4 * narrow);
      await publish(Array.from({ length: count }, (_, id) => chunk(id, 400_000 / count)));
      const mirror = far.subscribe("chunks", options);
      await cutAfter(proxy, mirror, 150_000);
      const last = commit([chunk(1000, 40)]);
      await cutAfter(proxy, mirror, 300_000);
      await mirror.waitVerified({ commit: last, ...patience });
      assert.deepEqual(
        [mirror.collection("vectors.Chunk").size, proxy.connections],
        [count + 1, 3],
      );
      within(mirror.stats.bytes / 400_000, 1, 1.15, "the share that arrived");
    });
  }

  void test("a large commit that is cut goes on from where it was", async (t) => {
    const { publish, proxy, far } = await setUp(t, 4 * narrow);
    const mirror = far.subscribe("chunks");
    await mirror.waitVerified({ commit: await publish([chunk(0, 40)]), ...patience });
    const last = await publish([chunk(1, 300_000)]);
    await cutAfter(proxy, mirror, 150_000);
    await mirror.waitVerified({ commit: last, ...patience });
    within(mirror.stats.bytes / 300_000, 1, 1.15, "the share that arrived");
  });

  void test("under five times what it can carry it stays fresh, and widens again", async (t) => {
    const { commit, proxy, far } = await setUp(t, narrow);
    const mirror = far.subscribe("chunks", { types: [Chunk] });
    let last = 0;
    const timer = setInterval(() => (last = commit([chunk(1, 4000)])), 25).unref();
    const behind: number[] = [];
    const ages: number[] = [];
    mirror.onCommit(({ number }) => {
      behind.push(last - Number(number));
      ages.push(mirror.age());
    });
    await eventually("forty frames", () => behind.length >= 40);
    // A fixed window of 64 frames would leave it 320 commits behind.
    within(median(behind.slice(-20)), 4, 40, "the lag in commits");
    within(median(ages.slice(-20)), 100, 1500, "the age");
    proxy.down.rate = Infinity;
    const steps: bigint[] = [];
    mirror.onCommit(({ number }) => steps.push(number));
    await eventually("a frame for each commit", () => steps.at(-1) === (steps.at(-10) ?? 0n) + 9n);
    clearInterval(timer);
  });

  void test("a large write crosses once, and a small one on another topic overtakes it", async (t) => {
    const { proxy, far } = await setUp(t, narrow);
    proxy.down.rate = Infinity;
    const [bulk, small] = ["bulk", "small"].map((name) => far.subscribe(name, { maps: true }));
    await Promise.all([bulk, small].map((mirror) => mirror.waitVerified(patience)));
    const large = bulk.map("m").set("k", new Uint8Array(randomBytes(160_000)));
    await eventually("the upload", () => proxy.up.bytes > 30_000);
    const before = proxy.up.bytes;
    assert.equal((await small.map("m").set("k", true)).fate, "confirmed");
    within(proxy.up.bytes - before, 0, 40_000, "what crossed before the small write's outcome");
    const rate = medianUntil(large, () => far.link.sendRate);
    // It has been on its way for longer than closing lingers, and every fragment is progress.
    assert.deepEqual(await bulk.close(), { unconfirmed: [] });
    assert.equal((await large).fate, "confirmed");
    within(await rate, narrow / 4, narrow * 4, "the rate");
    assert.equal(proxy.connections, 1);
    within(proxy.up.bytes / 160_000, 1, 1.4, "the share that crossed");
  });

  void test("a large write that is cut goes again, once", async (t) => {
    const { proxy, far } = await setUp(t, 4 * narrow);
    const room = far.subscribe("room", { maps: true });
    const written = room.map("m").set("k", new Uint8Array(randomBytes(300_000)));
    await eventually("most of the upload", () => proxy.up.bytes > 200_000);
    proxy.cut();
    proxy.mend();
    assert.equal((await written).fate, "confirmed");
    within(proxy.up.bytes / 300_000, 1, 2.3, "the share that crossed");
  });

  void test("a small topic does not wait behind another's join", async (t) => {
    const { publish, proxy, far } = await setUp(t, narrow);
    await publish(Array.from({ length: 100 }, (_, id) => chunk(id, 4000)));
    const small = far.subscribe("small", { maps: true });
    await small.waitVerified(patience);
    await eventually("the other tests to have started", () => far.link.roundTrip < 200);
    far.subscribe("chunks");
    await eventually("the join", () => proxy.down.bytes > 30_000);
    const before = proxy.down.bytes;
    assert.equal((await small.map("m").set("k", true)).fate, "confirmed");
    within(proxy.down.bytes - before, 0, 40_000, "what crossed before the outcome");
  });

  void test("notes that go in fragments arrive whole, and only the newest view waits", async (t) => {
    const { publish, proxy, near, far } = await setUp(t, narrow);
    await publish([chunk(1, 40)]);
    const names = Array.from({ length: 60 }, (_, i) => `room/${"x".repeat(100)}/${100 + i}`);
    await Promise.all(
      names.map((name) => near.subscribe(name, { maps: true }).waitVerified(patience)),
    );
    const directory = far.watch("room/");
    await directory.waitListed(patience);
    assert.deepEqual(
      directory.topics.map(({ name }) => name),
      names,
    );

    const mirror = far.subscribe("chunks", { view: [] });
    await mirror.waitVerified(patience);
    const before = proxy.up.bytes;
    for (let first = 100; first > 0; first--) {
      mirror.setView(Array.from({ length: 1000 }, (_, i) => first + i));
      await Promise.resolve();
    }
    await eventually("the last view", () => mirror.hasCell(1));
    within(proxy.up.bytes - before, 8000, 80_000, "the bytes of 100 views of 8 KB");
  });

  void test("age shows a frozen publisher, and the publisher's time is near its clock", async (t) => {
    const { broker } = await startMobs(t);
    const mirror = connect(t, broker.url, { timeout: undefined }).subscribe("mobs");
    assert.deepEqual([mirror.age(), mirror.publisherTime()], [Infinity, undefined]);
    await mirror.waitVerified(patience);
    const joined = performance.now();
    await eventually("a heartbeat", () => performance.now() - joined > mirror.age() + 500);
    within(Number(mirror.publisherTime()) / 1000 - Date.now(), -500, 500, "the clock's error");
    const [publisher] = broker.publishers;
    publisher.child.kill("SIGSTOP");
    try {
      await eventually("the state to grow old", () => mirror.age() > 2000);
      assert.deepEqual([mirror.state, mirror.hasPublisher], ["verified", true]);
    } finally {
      publisher.child.kill("SIGCONT");
    }
    await eventually("the state to be fresh", () => mirror.age() < 1000);
  });

  void test("maxRate changes while it runs, and holds in the next session", async (t) => {
    const { publish, proxy, far } = await setUp(t, Infinity, 0);
    const mirror = far.subscribe("chunks");
    const other = far.subscribe("chunks");
    const reach = async (who: Mirror, id: number) =>
      who.waitVerified({ commit: await publish([chunk(id, 4)]), ...patience });
    await reach(mirror, 1);
    assert.throws(
      () => {
        mirror.setMaxRate(-1);
      },
      { code: "InvalidArgument" },
    );
    mirror.setMaxRate(0.001);
    // Once a later note has been answered, the broker has the new rate.
    await far.watch().waitListed(patience);
    for (const id of [2, 3]) await reach(other, id);
    assert.equal(mirror.lastCommit.number, 1n);
    await cutAfter(proxy, mirror, 0);
    await mirror.waitVerified({ commit: 3, ...patience });
    for (const id of [4, 5]) await reach(other, id);
    assert.equal(mirror.lastCommit.number, 3n);
    mirror.setMaxRate(0);
    await mirror.waitVerified({ commit: 5, ...patience });
  });
});
