// Getting a connection, and saying why there is none.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, test } from "node:test";
import type { TestContext } from "node:test";
import { promisify } from "node:util";
import type { Bus } from "mirrorbus";
import { launchChromium } from "./support/browser.js";
import { connect, startMobs } from "./support/clients.js";
import { openPage } from "./support/page.js";
import { eventually } from "./support/programs.js";
import { LinkProxy } from "./support/proxy.js";
import { ScriptedBroker } from "./support/scripted-broker.js";

/** Runs in another process or in a page, so it uses nothing around it. */
async function attempt(Class: typeof Bus, url: string, cause: string): Promise<string> {
  const bus = Class.viaBroker(url);
  const mirror = bus.subscribe("mobs");
  const told = () => `${mirror.state} ${mirror.error?.code} ${mirror.error?.message}`;
  await new Promise<void>((resolve) => {
    const timer = setTimeout(resolve, 20_000);
    mirror.onState((state) => {
      if (state !== "verified" && !new RegExp(cause).test(told())) return;
      clearTimeout(timer);
      resolve();
    });
  });
  const result = told();
  void bus.close();
  return result;
}

type Client = (url: string, cause: string) => Promise<string>;

const inNode =
  (setUp: string): Client =>
  async (...args) => {
    const program = `import { Bus } from "mirrorbus"; ${setUp};
      console.log(await (${String(attempt)})(Bus, ...process.argv.slice(1)));`;
    const flags = ["--experimental-websocket", "--input-type=module", "-e", program];
    return (await promisify(execFile)(process.execPath, [...flags, ...args])).stdout;
  };

async function inChromium(t: TestContext): Promise<Client> {
  const page = await openPage(t, await launchChromium(t));
  return (...args) =>
    page.evaluate(`(${String(attempt)})(mirrorbus.Bus, ...${JSON.stringify(args)})`);
}

await describe("connecting", { concurrency: true }, () => {
  void test("a refusal by a broker of version 1 says what to upgrade", async (t) => {
    const url = await Object.assign(new ScriptedBroker(), { version: 1 }).start(t);
    const mirror = connect(t, url).subscribe("mobs");
    await eventually("the failure", () => mirror.state === "failed");
    assert.match(String(mirror.error), /the broker version 1: upgrade the broker$/);
  });

  const clients = {
    ws: () => inNode("delete globalThis.WebSocket"),
    "Node's own WebSocket": () => inNode("WebSocket"),
    Chromium: inChromium,
  };
  for (const [name, start] of Object.entries(clients)) {
    void test(`with ${name}, a proxy's prefix works, and a failure names its cause`, async (t) => {
      const client = await start(t);
      const { broker } = await startMobs(t);
      const through = async (path: string, from: RegExp, to: string, cause: string) => {
        const proxy = await new LinkProxy().start(t, broker.url);
        proxy.rewrite = (head) => head.replace(from, to);
        const expected = cause.replace("URL", proxy.url + path);
        assert.match(await client(proxy.url + path, expected), new RegExp(expected));
      };
      const unavailable = "^connecting Unavailable no connection to URL: ";
      const page = name === "Chromium";
      await through("/bus/", /\/bus\//, "/", "^verified");
      await through("/bus/ws", /\/bus\//, "/", "^verified");
      await through("/bus/", /^$/, "", `${unavailable}.*HTTP status ${page ? "that only" : "404"}`);
      await through("/ws", /host: .*/i, "Host: bus.example", "^failed PermissionDenied URL: .*403");
      await through("/ws", /upgrade: .*\r\n/i, "", `${unavailable}.*(400|Upgrade and Connection)`);
      await broker.program.stop();
      const cause = `${broker.url}/ws: ${page ? "no server answers" : "connect ECONNREFUSED"}`;
      assert.match(await client(broker.url, cause), new RegExp(cause));
    });
  }

  void test("waits name the endpoint, without its query, and the cause goes once it is mended", async (t) => {
    const { broker } = await startMobs(t);
    const proxy = await new LinkProxy().start(t, broker.url);
    proxy.silence();
    const bus = connect(t, `${proxy.url}/ws?key=secret`, { timeout: 3000 });
    const mirror = bus.subscribe("mobs");
    const message = new RegExp(`no connection to ${proxy.url}/ws: it has not answered`);
    await assert.rejects(mirror.waitVerified({ timeout: 1 }), { message });
    await assert.rejects(bus.watch().waitListed({ timeout: 1 }), { message });
    await eventually("a cause", () => mirror.error);
    assert.match(String(bus.error), message);
    // The first attempt is stuck for good, so a spare one has to get through.
    proxy.mend();
    await mirror.waitVerified({ timeout: 15_000 });
    assert.deepEqual([mirror.error, bus.error], [undefined, undefined]);
  });

  void test("an endpoint that refuses or is silent gives way to the next", async (t) => {
    const { broker } = await startMobs(t);
    const [refusing, silent] = await Promise.all(
      [0, 1].map(() => new LinkProxy().start(t, broker.url)),
    );
    refusing.cut();
    silent.silence();
    const bus = connect(t, [refusing.url, silent.url, broker.url]);
    await bus.subscribe("mobs").waitVerified({ timeout: 15_000 });
  });
});
