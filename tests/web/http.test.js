// The HTTP port's access rules and limits.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { bearer, Bench, HTTP, keysOf, players, tokenOf, until } from "./support/program.js";

const DATA_PATHS = ["/metrics", "/api/report", "/api/entities?topic=t"];

async function open(bench) {
  const socket = net.connect(new URL(bench.url).port, "127.0.0.1");
  await once(socket, "connect");
  return socket;
}

async function exchange(bench, text) {
  const socket = await open(bench);
  socket.write(text);
  return Buffer.concat(await socket.toArray()).toString();
}

test("health and the page are served, and nothing can be written", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  assert.equal((await bench.get("/healthz")).text, "ok\n");
  const page = await bench.get("/");
  assert.match(page.text, /<title>mirrorbus inspector/);
  assert.match(page.headers["content-security-policy"], /default-src 'none'/);
  const head = await exchange(bench, "HEAD / HTTP/1.0\r\n\r\n");
  assert.match(head, new RegExp(`Content-Length: ${Buffer.byteLength(page.text)}\r\n\r\n$`));
  assert.match(await exchange(bench, "GET /../game.fbs HTTP/1.0\r\n\r\n"), /^HTTP\/1.1 404/);
  for (const method of ["POST", "PUT", "DELETE"])
    assert.equal((await bench.get("/api/report", {}, method)).status, 405);
  const two = await exchange(
    bench,
    "GET /api/report HTTP/1.1\r\n\r\nGET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n",
  );
  assert.match(two, /uptime_seconds[^]*\r\nok\n$/);
});

test("a page on another site cannot read a loopback port, even by DNS rebinding", async (t) => {
  const bench = new Bench(t);
  bench.write("broker.toml", '[http]\nhosts = ["Broker.example"]\n');
  await bench.startBroker("--config", "broker.toml", ...HTTP);
  for (const Host of ["localhost:1", "127.0.0.1", "[::1]:80", "broker.example:7401"]) {
    assert.equal((await bench.get("/api/report", { Host })).status, 200, Host);
  }
  for (const Host of [
    "other.example",
    "localhost.other.example:1",
    "127.0.0.1.other.example",
    "printer",
  ]) {
    for (const target of ["/", ...DATA_PATHS])
      assert.equal((await bench.get(target, { Host })).status, 403, Host + target);
  }
  assert.equal((await bench.get("/api/report", { Origin: "https://other.example" })).status, 403);
  assert.equal((await bench.get("/api/report", { "Sec-Fetch-Site": "cross-site" })).status, 403);
  assert.equal(await bench.metric('mirrorbus_http_refusals_total{reason="host"}'), 16);
});

test("a port with no tokens answers nothing but its health through a proxy", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  for (const name of ["Forwarded", "X-Forwarded-For", "x-forwarded-proto", "X-Real-IP", "Via"]) {
    const headers = { [name]: "192.0.2.1" };
    for (const target of ["/", "/ws?check=handshake", ...DATA_PATHS]) {
      const { status, text } = await bench.get(target, headers);
      assert.equal(status, 403, name + target);
      assert.match(text, /through a proxy/);
    }
    const upgrade = { ...headers, Connection: "Upgrade", Upgrade: "websocket" };
    assert.equal((await bench.get("/ws", upgrade)).status, 403);
    assert.equal((await bench.get("/healthz", headers)).text, "ok\n");
  }
  assert.equal(await bench.metric('mirrorbus_http_refusals_total{reason="proxy"}'), 30);
});

test("a port answers through a proxy if it has tokens, or is insecure", async (t) => {
  const proxied = { "X-Forwarded-For": "192.0.2.1" };
  const insecure = await new Bench(t).startBroker(...HTTP, "--insecure");
  assert.equal((await insecure.get("/api/report", proxied)).status, 200);
  const guarded = new Bench(t);
  guarded.write("http.token", tokenOf("ada"));
  await guarded.startBroker(...HTTP, "--http-token-file", "http.token");
  assert.equal((await guarded.get("/api/report", proxied)).status, 401);
  assert.equal((await guarded.get("/api/report", { ...proxied, ...bearer("ada") })).status, 200);
});

test("a bad address, an open one with no token, a weak token and a port in use are clear errors", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  bench.write("weak.token", "hunter2");
  for (const [flags, cause] of [
    [["--http", "0.0.0.0:0"], /needs a token.*--insecure/],
    [["--http", "7401"], /is not HOST:PORT/],
    [["--http", "127.0.0.1:65536"], /is not HOST:PORT/],
    [[...HTTP, "--http-token-file", "weak.token"], /16 to 256/],
    [[...HTTP, "--http-origin", "app.example"], /SCHEME:\/\/HOST/],
    [["--http", new URL(bench.url).host], /cannot serve HTTP on .*in use/],
  ]) {
    const { code, errors } = await bench.start("broker", "--listen", "tcp://127.0.0.1:*", ...flags)
      .ended;
    assert.equal(code, 1);
    assert.match(errors, cause);
    assert.doesNotMatch(errors, /hunter2/);
  }
});

test("with a token, only health and the empty page are served without it", async (t) => {
  const bench = new Bench(t);
  bench.write("http.token", `\ufeff${tokenOf("all")}\r\n`);
  await bench.startBroker(...HTTP, "--http-token-file", "http.token");
  await bench.publish("t", players(1));
  for (const target of DATA_PATHS) {
    assert.equal((await bench.get(target)).status, 401);
    assert.equal((await bench.get(target, bearer("other"))).status, 401);
    assert.equal(
      (await bench.get(target, { ...bearer("all"), Host: "proxy.example" })).status,
      200,
    );
  }
  for (const target of ["/", "/healthz"]) assert.equal((await bench.get(target)).status, 200);
  assert.doesNotMatch(bench.broker.errors, /secret-of/);
});

test("a token shows only what its user's rights allow, until a reload takes them away", async (t) => {
  const users = {
    root: { publish: ["*"], subscribe: ["*"], admin: ["*"] },
    ada: { subscribe: ["open/*"] },
    bot: { publish: ["open/*"] },
  };
  const bench = await new Bench(t).startKeyedBroker(users, ...HTTP);
  for (const topic of ["open/1", "closed"])
    await bench.publish(topic, players(3), ...keysOf("root"));
  const report = async (user) => (await bench.get("/api/report?topic=open/1", bearer(user))).json();

  assert.equal((await bench.get("/metrics")).status, 401);
  assert.equal(
    (await bench.entities({ topic: "closed" }, bearer("root"))).json().collection.matches,
    3,
  );
  assert.equal(
    (await bench.entities({ topic: "open/1" }, bearer("ada"))).json().collection.matches,
    3,
  );
  assert.equal((await bench.get("/api/entities?topic=closed", bearer("ada"))).status, 404);
  assert.equal((await bench.entities({ topic: "open/1" }, bearer("bot"))).status, 403);
  assert.deepEqual(
    (await report("ada")).topics.map(({ topic, subscribers }) => [topic, subscribers]),
    [["open/1", undefined]],
  );
  assert.doesNotMatch((await bench.get("/metrics", bearer("ada"))).text, /closed/);
  await until(async () => {
    await bench.entities({ topic: "open/1" }, bearer("ada"));
    return (await report("root")).topics[1].subscribers.some(({ user }) => user === "ada");
  });

  await bench.reload({ root: users.root, ada: { subscribe: ["closed"] } });
  assert.equal((await bench.get("/metrics", bearer("bot"))).status, 401);
  assert.equal((await bench.get("/api/entities?topic=open/1", bearer("ada"))).status, 404);
  assert.equal((await bench.entities({ topic: "closed" }, bearer("ada"))).status, 200);
});

test("requests that are malformed, large, slow or too many are refused while others are served", async (t) => {
  const bench = new Bench(t);
  bench.write("broker.toml", "[http]\nmax_connections = 4\n");
  await bench.startBroker("--config", "broker.toml", ...HTTP);
  const slow = exchange(bench, "GET / HT");
  assert.match(await exchange(bench, "\x16\x03\x01 hello\r\n\r\n"), /^HTTP\/1.1 400/);
  assert.equal((await bench.get("/", { Cookie: "a".repeat(15000) })).status, 200);
  assert.equal((await bench.get("/", { Cookie: "a".repeat(17000) })).status, 431);
  for (const size of [5, 1e12]) {
    assert.match(
      await exchange(bench, `GET / HTTP/1.1\r\nContent-Length: ${size}\r\n\r\nhello`),
      /^HTTP\/1.1 413/,
    );
  }

  const idle = await Promise.all(Array.from({ length: 4 }, () => open(bench)));
  assert.match((await bench.get("/")).text, /too many connections/);
  for (const socket of idle) socket.destroy();
  await until(async () => (await bench.get("/")).status === 200);

  assert.equal(await slow, "");
  assert.equal(await bench.metric('mirrorbus_http_refusals_total{reason="too_slow"}'), 1);
  assert.equal(await bench.metric('mirrorbus_http_refusals_total{reason="too_large"}'), 3);
});
