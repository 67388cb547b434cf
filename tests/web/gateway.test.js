// The WebSocket gateway.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { describe, test } from "node:test";
import { bearer, Bench, HTTP, keysOf, players, tokenOf, until } from "./support/program.js";
import { connect, decode, dial, encode, startBridge } from "./support/websocket.js";

// Returns the session, as text.
async function greet(bench, socket) {
  socket.send(
    encode(bench, "{version: 2, greeting: {kind: Hello, nonce: 7, heartbeat_us: 500000}}"),
  );
  const welcome = decode(bench, await new Promise((done) => socket.once("message", done)));
  assert.match(welcome, /Welcome/);
  return welcome.match(/session: (\d+)/)[1];
}

// Some of these wait for the gateway's clock.
describe("the gateway", { concurrency: 2 }, () => {
  test("closes a connection that breaks the rules, says why, and serves the others", async (t) => {
    const bench = await new Bench(t).startBroker(...HTTP);
    const healthy = await connect(bench, "");
    const silent = await connect(bench);
    for (const [messages, code] of [
      [[Buffer.alloc(16)], 4400],
      [["", "text"], 4400],
      [["", Buffer.alloc(7)], 4400],
      [["", Buffer.alloc(16)], 4400],
      [["", Buffer.from([9, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8])], 4400],
      [["", Buffer.from([1, 0, 0, 0, 1, 0, 0, 0, 1])], 4400],
      [["x".repeat(8193)], 1009],
      [["", Buffer.alloc((16 << 20) + 1)], 1009],
    ]) {
      const socket = await connect(bench);
      for (const message of messages) socket.send(message);
      assert.equal((await socket.closed)[0], code);
    }
    assert.deepEqual(await silent.closed, [4408, "no token came in time"]);
    healthy.send(Buffer.from([1, 0, 0, 0, 0, 0, 0, 0, 1])); // The broker drops an unsound envelope.
    await greet(bench, healthy);
    await until(async () => (await bench.metric("mirrorbus_http_websockets")) === 1);
  });

  test("carries publishers, views and writes, and frames of many pieces", async (t) => {
    const bench = await new Bench(t).startBroker(...HTTP);
    const gateway = ["--broker", await startBridge(t, bench)];
    const large = players(40).map(({ put }, i) => ({
      put: { ...put, note: randomBytes(75001).toString("base64") },
      cell: 1 + (i % 2),
    }));
    await bench.publish("t", large, ...gateway);
    const dump = await bench.run("dump", "t", ...gateway);
    assert(dump.length > 4e6 && dump === (await bench.run("dump", "t")));
    assert.equal(
      (await bench.run("dump", "t", "--cell", "2", ...gateway)).match(/"put"/g).length,
      20,
    );
    await bench.run("map", "set", "room", "votes", "a", "41", ...gateway);
    assert.equal(await bench.run("map", "incr", "room", "votes", "a", ...gateway), "42\n");
    await until(async () => (await bench.metric("mirrorbus_http_websockets")) === 0);
  });

  test("checks the origin, the host and the subprotocol", async (t) => {
    const bench = await new Bench(t).startBroker(
      ...HTTP,
      "--http-origin",
      "https://App.example:443/",
    );
    for (const origin of [undefined, bench.url, "http://localhost:5173", "https://app.example"]) {
      await greet(bench, await connect(bench, "", { origin }));
    }
    for (const origin of [
      "https://other.example",
      "http://app.example",
      "https://app.example.other.example",
      "http://localhost.example",
      "null",
    ]) {
      await assert.rejects(connect(bench, "", { origin }), /403/, origin);
    }
    await assert.rejects(
      connect(bench, "", { origin: "http://other.example", headers: { Host: "other.example" } }),
      /403/,
    );
    await assert.rejects(once(dial(bench, {}, "chat"), "open"), /400/);
  });

  test("gives a token its user's rights and the broker's limits, until it is revoked", async (t) => {
    const users = {
      root: { publish: ["*"], admin: ["*"] },
      ada: { subscribe: ["open"], publish: ["mine"] },
    };
    const bench = await new Bench(t).startKeyedBroker(users, ...HTTP, "--limit", "view_cells=1");
    for (const topic of ["open", "closed"])
      await bench.publish(topic, players(2), ...keysOf("root"));
    assert.deepEqual(await (await connect(bench, "")).closed, [4401, "this broker needs a token"]);
    assert.deepEqual(await (await connect(bench, tokenOf("eve"))).closed, [
      4401,
      "the token is not known here",
    ]);

    const ada = ["--broker", await startBridge(t, bench, tokenOf("ada"))];
    await assert.rejects(bench.run("dump", "closed", ...ada), /ada.*subscribe/);
    await assert.rejects(bench.publish("open", players(1), ...ada), /ada.*publish/);
    await bench.publish("mine", players(5), ...ada);
    await bench.run("dump", "open", "--cell", "1", ...ada);
    await assert.rejects(
      bench.run("dump", "open", "--cell", "1", "--cell", "2", ...ada),
      /view_cells/,
    );
    assert.doesNotMatch(await bench.run("ls", ...ada), /closed/);
    const subscriber = bench.start("sub", "open", ...ada);
    await until(() => subscriber.output.includes('"verified":true'));
    const [open] = JSON.parse(await bench.run("stats", "--json", "open", ...keysOf("root"))).topics;
    assert.deepEqual(
      open.subscribers.map(({ user }) => user),
      ["ada"],
    );

    await bench.reload(users, 'origins = ["https://app.example"]');
    const kept = await connect(bench, tokenOf("root"));
    const revoked = await connect(bench, tokenOf("ada"));
    const page = await connect(bench, tokenOf("root"), { origin: "https://app.example" });
    for (const socket of [revoked, page]) await greet(bench, socket);
    await bench.reload({ root: users.root });
    assert.deepEqual(await revoked.closed, [4401, "the token has been revoked"]);
    assert.equal((await page.closed)[0], 4403);
    await greet(bench, kept);
    assert(
      (await bench.metric('mirrorbus_http_refusals_total{reason="token"}', bearer("root"))) >= 3,
    );
    assert.doesNotMatch(bench.broker.errors, /secret-of/);
  });

  test("cuts off a client that claims to have read what it has not", async (t) => {
    const bench = await new Bench(t).startBroker(...HTTP);
    await bench.publish("t", [{ put: { name: "a", note: randomBytes(3e5).toString("base64") } }]);
    const socket = await connect(bench, "");
    const session = await greet(bench, socket);
    const messages = [];
    socket.on("message", (message) => messages.push(message));
    socket.send(
      encode(
        bench,
        `{session: ${session}, notes: [{body_type: Subscribe, body: {channel: 1, topic: "t"}}]}`,
      ),
    );
    const [, epoch] = await until(() =>
      messages
        .splice(0)
        .map((message) => decode(bench, message))
        .join()
        .match(/epoch: (\d+)/),
    );
    const request = encode(
      bench,
      `{session: ${session}, received: 1000000000000, requests: [{channel: 1, id: 1, kind: Baseline, epoch: ${epoch}}]}`,
    );

    socket.pause();
    await until(async () => {
      for (let i = 0; i < 10; ++i) socket.send(request);
      return (await bench.metric('mirrorbus_http_refusals_total{reason="too_slow"}')) === 1;
    });
    await until(async () => (await bench.metric("mirrorbus_http_websockets")) === 0);
    socket.terminate();
    assert.match(await bench.run("dump", "t"), /"verified":true/);
  });
});
