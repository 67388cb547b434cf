// The inspector, in headless Chromium.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch } from "./support/browser.js";
import { Bench, HTTP, keysOf, PATIENCE_MS, players, tokenOf, until } from "./support/program.js";
import { encode } from "./support/websocket.js";

const browser = await launch();
after(() => browser.close());

// `faults` collects script errors, dialogs, breaches of the page's policy and requests to elsewhere.
async function visit(t, bench) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  t.after(() => page.close());
  page.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) =>
      (!request.url().startsWith(bench.url) || request.url().includes("secret")) &&
      faults.push(request.url()),
  );
  await page.goto(bench.url);
  const texts = (selector) => page.locator(selector).allTextContents();
  const shows = (selector, pattern) =>
    page.locator(selector).filter({ hasText: pattern }).first().waitFor();
  return { page, faults, texts, shows };
}

// How many of the plot's pixels have the dots' colour.
const inkOf = (page) =>
  page.locator("canvas").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, i) => i % 4 === 0 && data[i + 1] > red + 60).length;
  });

test("it follows topics, subscribers and changes as they happen, and through a restart", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP, "--client-timeout", "300");
  const { page, faults, texts, shows } = await visit(t, bench);
  await shows("#nothing", "No topics yet");
  const publisher = bench.startPublisher("arena");
  publisher.commit(players(3));
  await shows("#range", "1–3 of 3");
  assert.deepEqual(await texts("#columns th"), ["name", "hp", "x", "y", "note"]);
  assert.deepEqual(await texts("#rows tr:nth-child(2) td"), ["p1", "1", "1", "0", ""]);
  assert.deepEqual(await texts("#rows .changed"), []);

  let hp = 1000;
  const whileCommitting = (condition) =>
    until(() => {
      publisher.commit([{ patch: { name: "p1", hp: ++hp } }]);
      return condition();
    });
  const changed = await whileCommitting(async () => (await texts("#rows .changed")).join());
  assert.match(changed, /^1\d\d\d$/);
  await whileCommitting(async () =>
    /,[1-8]?\d\.\d/.test(await page.locator(".topic polyline").getAttribute("points")),
  );

  const subscriber = bench.start("sub", "arena");
  await bench.untilLive("arena", 2); // With the inspector's own.
  subscriber.process.kill("SIGSTOP");
  await whileCommitting(async () =>
    (await texts("#subscriber-rows tr")).some((row) =>
      /stalled\d+\/64.*all([\d.]+ m?s){2}/.test(row),
    ),
  );
  subscriber.process.kill();

  await page.click("#pause");
  const frozen = await texts("#rows td");
  publisher.commit([{ put: { name: "late" } }]);
  await shows(".topic", "4 entities");
  assert.deepEqual(await texts("#rows td"), frozen);
  await page.click("#pause");
  await shows("#rows", "late");

  bench.broker.process.kill();
  await shows("#health", "no answer");
  await bench.broker.ended;
  await bench.startBroker("--http", new URL(bench.url).host);
  publisher.commit([{ put: { name: "later" } }]);
  await shows("#rows", "later");
  await shows("#health", "healthy");
  assert.deepEqual(faults, []);
});

test("markup in topic names and values stays text", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  const topic = `<img src=x onerror=alert(1)>"'&#%41 +?topic=`;
  const value = `</td><script>alert("2")</script><b>&amp;\\`;
  await bench.publish("0 first", players(1));
  await bench.publish(topic, [
    { put: { name: value, note: "\u202e\u001b[2J" } },
    { put: { name: "__proto__", note: `<i>${"x".repeat(1e6)}` } },
  ]);
  const { page, faults, texts, shows } = await visit(t, bench);
  await shows("#rows", "p0");
  await page.locator(".topic").nth(1).click();
  await shows("#rows", "script");
  assert.deepEqual(await texts("#topic-name"), [topic]);
  assert.deepEqual(await texts(".topic .name"), ["0 first", topic]);
  assert.deepEqual(await texts("#rows .key"), [value, "__proto__"]);
  assert.match((await texts("#rows tr:last-child td:last-child"))[0], /^\(1 MB\) "<i>x{253}…$/);
  await page.fill("#filter", "<script>alert(");
  await shows("#range", "1–1 of 1, filtered from 2");
  assert.equal(await page.locator(":is(nav, main) :is(img, script), #rows td *").count(), 0);
  await page.reload();
  await shows("#rows", "script");
  assert.deepEqual(faults, []);
});

test("100,000 entities can be paged, filtered and plotted, with one page of them in the document", async (t) => {
  const bench = await new Bench(t).startBroker(...HTTP);
  const publisher = bench.startPublisher("crowd");
  publisher.commit(players(100000));
  const { page, faults, texts, shows } = await visit(t, bench);
  await shows("#range", "1–50 of 100,000");
  await shows("#points", "100,000 points");
  assert((await page.locator("*").count()) < 1000);
  const allInk = await inkOf(page);
  assert(allInk > 30000);

  await page.click("#next");
  await shows("#range", "51–100 of");
  assert.equal((await texts("#rows .key"))[0], "p50");
  await page.click("#last");
  await shows("#rows", "p99999");
  publisher.commit([{ patch: { name: "p99999", note: "found me" } }]);
  await shows("#rows", "found me");

  await page.fill("#filter", "hp < 1");
  await shows("#range", "1–50 of 1,000, filtered from 100,000");
  await shows("#points", /^1,000 points/);
  const someInk = await inkOf(page);
  assert(someInk > 1000 && someInk < allInk / 2);
  await page.selectOption("#y", "hp");
  await until(async () => (await inkOf(page)) < someInk / 2);

  await page.fill("#filter", "FOUND");
  await shows("#range", "1–1 of 1,");
  await page.fill("#filter", "note > 3");
  await shows("#entities-problem", "note is not a numeric field");
  assert.deepEqual(faults, []);
});

test("it asks for a token, which a page can also use on a WebSocket", async (t) => {
  const users = { root: { publish: ["*"] }, ada: { subscribe: ["open"] } };
  const bench = await new Bench(t).startKeyedBroker(users, ...HTTP);
  for (const topic of ["closed", "open"]) await bench.publish(topic, players(1), ...keysOf("root"));
  const { page, faults, texts, shows } = await visit(t, bench);
  await page.fill("#token", tokenOf("eve"));
  await page.keyboard.press("Enter");
  await shows("#login-cause", "not known");
  await page.fill("#token", tokenOf("ada"));
  await page.keyboard.press("Enter");
  await shows("#rows", "p0");
  assert.deepEqual(await texts(".topic .name"), ["open"]);
  await shows("#subscribers-note", "Only an admin");

  const answerBytes = await page.evaluate(
    ([url, token, hello]) =>
      new Promise((done) => {
        const socket = new WebSocket(url, "mirrorbus.v1");
        socket.onopen = () =>
          [token, Uint8Array.from(hello)].forEach((message) => socket.send(message));
        socket.onmessage = ({ data }) => done(data.size);
        socket.onclose = () => done(0);
      }),
    [
      `${bench.url.replace("http", "ws")}/ws`,
      tokenOf("ada"),
      [...encode(bench, "{version: 2, greeting: {nonce: 7}}")],
    ],
  );
  assert(answerBytes > 8);

  await bench.reload({ root: users.root });
  await shows("#login-cause", "not known");
  assert.deepEqual(faults, []);
});
