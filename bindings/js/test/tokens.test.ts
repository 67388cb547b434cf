// Tokens that are refused, expire, and are replaced.
import assert from "node:assert/strict";
import { generateKeyPairSync, sign as signBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import type { TestContext } from "node:test";
import type { BusOptions } from "mirrorbus";
import { connect } from "./support/clients.js";
import { Broker, eventually, patience, scratchFolder } from "./support/programs.js";
import { LinkProxy } from "./support/proxy.js";
import { encode, secret, sign } from "./support/signing.js";
import { allSent, codeOf, cut } from "./support/writers.js";

async function setUp(
  t: TestContext,
  token: BusOptions["token"],
  flag = "--jwt-key",
  ...more: string[]
) {
  const file = join(scratchFolder(t), "secret");
  writeFileSync(file, secret, { mode: 0o600 });
  const broker = await new Broker(t, [flag, file, ...more]).start();
  const proxy = await new LinkProxy().start(t, broker.url);
  const bus = connect(t, proxy.url, { token });
  const room = bus.subscribe("room", { maps: true });
  const states: string[] = [];
  room.onState((state) => states.push(state));
  return { broker, proxy, bus, room, states };
}

await describe("a token", { concurrency: true }, () => {
  void test("that is plain and wrong pauses mirrors, with their edits, until it is replaced", async (t) => {
    const { bus, room } = await setUp(t, "not-the-token-of-this-port", "--http-token-file");
    const edit = room.map("m").increment("n");
    const refusal = { code: "Unauthenticated", message: /\/ws: the token is not known here/ };
    await assert.rejects(room.waitVerified(patience), refusal);
    await assert.rejects(room.map("m").fetch("k", patience), refusal);
    await assert.rejects(bus.watch().waitListed(patience), refusal);
    assert.deepEqual([room.state, room.map("m").get("n")], ["paused", 1n]);
    assert.throws(() => {
      bus.setToken("x".repeat(8193));
    }, /8,192 bytes/);
    bus.setToken(`${secret}\n`);
    await room.waitVerified(patience);
    assert.deepEqual(await edit, { fate: "confirmed", result: 1n });
    assert.deepEqual([room.error, bus.error], [undefined, undefined]);
  });

  void test("that is expired, unsigned, wrongly signed or for others is refused with the reason", async (t) => {
    const aud = "boards";
    const { broker, bus, room } = await setUp(t, "", "--jwt-key", "--jwt-audience", aud);
    const edit = room.map("m").increment("n");
    const unsigned = `${encode({ alg: "none" })}.${sign(600, { aud }).split(".")[1]}.`;
    const refused = [
      [sign(-600, { aud }), /expired/],
      [unsigned, /not signed/],
      [sign(600, { aud }, "another key, of more than thirty-two bytes"), /signature/],
      [sign(600, { aud: "shop" }), /audience/],
    ] as const;
    for (const [token, reason] of refused) {
      bus.setToken(token);
      await eventually(String(reason), () => reason.test(String(room.error)));
      assert.deepEqual([room.state, room.error?.code], ["paused", "Unauthenticated"]);
    }
    const good = sign(600, { aud });
    bus.setToken(good);
    assert.deepEqual(await edit, { fate: "confirmed", result: 1n });
    await broker.program.stop("SIGTERM");
    for (const token of [good, ...refused.map(([token]) => token)])
      assert.equal(broker.program.output.includes(token.split(".")[1]), false);
  });

  void test("from a callback is renewed before it expires, in the same session", async (t) => {
    let asked = 0;
    const { proxy, room, states } = await setUp(t, () => (asked++, Promise.resolve(sign(3))));
    await room.waitVerified(patience);
    states.length = 0;
    await eventually("the first token to have expired", () => asked >= 3);
    assert.equal((await room.map("m").set("k", true)).fate, "confirmed");
    assert.deepEqual([proxy.connections, states], [1, []]);
  });

  void test("that is fixed pauses mirrors when it expires, and says so", async (t) => {
    const { bus, room } = await setUp(t, sign(4));
    await room.waitVerified(patience);
    await eventually("the pause", () => room.state === "paused");
    assert.match(String(room.error), /expired/);
    const edit = room.map("m").increment("n");
    bus.setToken(sign(600));
    assert.deepEqual(await edit, { fate: "confirmed", result: 1n });
  });

  void test("that expires in an outage loses no edit, and repeats none", async (t) => {
    const first = sign(4);
    let token = first;
    const { broker, proxy, room } = await setUp(t, () => token);
    const witness = connect(t, broker.url, { token: first }).subscribe("room", { maps: true });
    const colleague = connect(t, broker.url, { token: sign(600, { sub: "bo" }) });
    await colleague.subscribe("room", { maps: true }).waitVerified(patience);
    await Promise.all([room.map("m").increment("n"), witness.waitVerified(patience)]);
    proxy.silence();
    const sent = room.map("m").increment("n");
    await allSent(room);
    await cut(proxy, room);
    const unsent = room.map("m").increment("n");
    await eventually("the expiry", () => witness.state === "paused");
    proxy.mend();
    await eventually("the pause", () => room.state === "paused");
    token = sign(600);
    assert.deepEqual(await Promise.all([sent, unsent]), [
      { fate: "confirmed", result: 2n },
      { fate: "confirmed", result: 3n },
    ]);
  });

  void test("gives the right to write, and a write without it is rejected alone", async (t) => {
    const { bus, room } = await setUp(t, sign(600, { mirrorbus: { subscribe: ["room"] } }));
    assert.equal(codeOf(await room.map("m").increment("n")), "PermissionDenied");
    assert.equal(room.state, "verified");
    bus.setToken(sign(600, { groups: "g".repeat(4000) }));
    assert.deepEqual(await room.map("m").increment("n"), { fate: "confirmed", result: 1n });
  });

  void test("may be signed with RS256 or ES256, by a key of a JWK set", async (t) => {
    const pairs = Object.entries({
      RS256: generateKeyPairSync("rsa", { modulusLength: 2048 }),
      ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
    });
    const keys = pairs.map(([kid, { publicKey }]) => ({
      ...publicKey.export({ format: "jwk" }),
      kid,
    }));
    const file = join(scratchFolder(t), "keys.json");
    writeFileSync(file, JSON.stringify({ keys }));
    const broker = await new Broker(t, ["--jwt-key", file]).start();
    for (const [alg, { privateKey: key }] of pairs) {
      const text = `${encode({ alg, kid: alg })}.${sign(600).split(".")[1]}`;
      const signature = signBytes("sha256", Buffer.from(text), { key, dsaEncoding: "ieee-p1363" });
      const token = `${text}.${signature.toString("base64url")}`;
      const room = connect(t, broker.url, { token }).subscribe("room", { maps: true });
      assert.equal(codeOf(await room.map("m").with(patience).set(alg, true)), "confirmed");
    }
  });

  void test("is asked for at each reconnection, but not while no broker answers", async (t) => {
    let asked = 0;
    const { proxy, room, states } = await setUp(t, () => sign(++asked === 2 ? -600 : 600));
    await room.waitVerified(patience);
    proxy.cut();
    await eventually("a failed attempt", () =>
      /ECONNRESET|hang up|fetch|side/.test(String(room.error)),
    );
    assert.equal(asked, 1);
    proxy.mend();
    await room.waitVerified(patience);
    // The second token had expired, which one more question mends with no pause.
    assert.deepEqual([asked, states.includes("paused")], [3, false]);
  });

  void test("whose callback fails, or stays wrong, pauses mirrors until it is right", async (t) => {
    let answer: () => string = () => {
      throw new Error("the login service is down");
    };
    const { room } = await setUp(t, () => answer());
    const edit = room.map("m").increment("n");
    await assert.rejects(room.waitVerified(patience), /callback failed: the login service is down/);
    const forged = sign(600, {}, "another key, of more than thirty-two bytes");
    answer = () => forged;
    await eventually("the broker's reason", () => /sign/.test(String(room.error)));
    assert.deepEqual([room.state, String(room.error).includes(forged)], ["paused", false]);
    answer = () => sign(600);
    assert.deepEqual(await edit, { fate: "confirmed", result: 1n });
  });

  void test("can be replaced on a live session, where a bad one leaves the old in force", async (t) => {
    const { bus, room } = await setUp(t, sign(600));
    await room.waitVerified(patience);
    bus.setToken(sign(-600));
    await eventually("the refusal", () => /expired/.test(String(bus.error)));
    assert.equal((await room.map("m").set("k", true)).fate, "confirmed");

    const hall = bus.subscribe("hall", { maps: true });
    await assert.rejects(hall.waitVerified(patience), { code: "PermissionDenied" });
    bus.setToken(sign(600, { mirrorbus: { subscribe: ["*"] } }));
    await eventually("the new right", () => hall.state === "verified");
    assert.equal(bus.error, undefined);
  });
});
