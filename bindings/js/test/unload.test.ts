// A page with no local store, in headless Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { launchChromium } from "./support/browser.js";
import { startRoom } from "./support/writers.js";

await test("a page with no local store asks before it unloads, only while edits are pending", async (t) => {
  const { proxy } = await startRoom(t);
  const contents = `
    import { Bus } from "mirrorbus";
    const mirror = Bus.viaBroker(${JSON.stringify(proxy.url)}).subscribe("room", { maps: true });
    mirror.onPending(() => (document.querySelector("p").textContent = mirror.pendingMutations + " pending"));
    document.querySelector("button").onclick = () => mirror.map("m").increment("n");`;
  // For a browser, esbuild refuses a bundle that needs any of Node's modules.
  const [script] = buildSync({
    stdin: { contents, resolveDir: process.cwd() },
    platform: "browser",
    format: "esm",
    bundle: true,
    write: false,
  }).outputFiles;
  const server = createServer(({ url }, response) => {
    const page = '<button>Edit</button><p></p><script type="module" src="main.js"></script>';
    response.setHeader("content-type", url === "/" ? "text/html" : "text/javascript");
    response.end(url === "/" ? page : script.text);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const page = await (await launchChromium(t)).newPage();
  await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);

  proxy.cut();
  await page.getByRole("button").click();
  await page.getByText("1 pending").waitFor();
  const asked = page.waitForEvent("dialog");
  const tried = page.evaluate(() => {
    location.reload();
  });
  const dialog = await asked;
  assert.equal(dialog.type(), "beforeunload");
  await dialog.dismiss();
  await tried;

  proxy.mend();
  await page.getByText("0 pending").waitFor();
  let askedAgain = false;
  page.on("dialog", (other) => {
    askedAgain = true;
    void other.accept();
  });
  await page.reload();
  assert.equal(askedAgain, false);
});
