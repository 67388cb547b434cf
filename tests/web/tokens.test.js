// The HTTP port of a broker that takes signed tokens.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { Bench, HTTP, players } from "./support/program.js";
import { connect } from "./support/websocket.js";

const SECRET = "a secret of more than thirty-two bytes";

function sign(claims, key = SECRET) {
  const text = [{ alg: "HS256" }, { sub: "ada", ...claims }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${text}.${createHmac("sha256", key).update(text).digest("base64url")}`;
}

const showing = (token) => ({ Authorization: `Bearer ${token}` });

async function start(t) {
  const bench = new Bench(t);
  bench.write("secret", `${SECRET}\n`);
  return bench.startBroker(...HTTP, "--jwt-key", "secret");
}

test("a signed token shows only the topics and figures that it could open", async (t) => {
  const bench = await start(t);
  const wide = sign({ mirrorbus: { publish: ["*"], subscribe: ["*"] } });
  const narrow = sign({ mirrorbus: { subscribe: ["open/*"] }, padding: "x".repeat(4000) });
  bench.write("token", wide);
  for (const topic of ["open/1", "closed"])
    await bench.publish(topic, players(3), "--jwt-file", "token");

  assert.match((await bench.get("/metrics", showing(wide))).text, /topic="closed"/);
  const { text } = await bench.get("/metrics", showing(narrow));
  assert.match(text, /^mirrorbus_topics 1(\.0*)?$/m);
  assert.match(text, /topic="open\/1"/);
  assert.doesNotMatch(text, /closed/);
  assert.doesNotMatch((await bench.get("/api/report", showing(narrow))).text, /closed/);
  const entities = await bench.entities({ topic: "open/1" }, showing(narrow));
  assert.equal(entities.json().collection.matches, 3);
  assert.equal((await bench.get("/api/entities?topic=closed", showing(narrow))).status, 404);
});

test("a request or a WebSocket with a bad token is told why", async (t) => {
  const bench = await start(t);
  for (const [token, reason] of [
    ["", /needs a token/],
    [sign({ exp: 1 }), /has expired/],
    [sign({}, `${SECRET}!`), /signature is wrong/],
  ]) {
    const { status, text } = await bench.get("/api/report", showing(token));
    assert.equal(status, 401);
    assert.match(text, reason);
    const [code, cause] = await (await connect(bench, token)).closed;
    assert.equal(code, 4401);
    assert.match(cause, reason);
  }
  assert.doesNotMatch(bench.broker.errors, /eyJ/);
});
