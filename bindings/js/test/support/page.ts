// A page in Chromium that has the package as the global `mirrorbus`.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buildSync } from "esbuild";
import type { Browser, Page } from "playwright-core";
import type { Scope } from "./programs.js";

export async function openPage(scope: Scope, browser: Browser): Promise<Page> {
  const server = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  scope.after(() => server.close());
  await once(server, "listening");
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const [{ text }] = buildSync({
    stdin: { contents: 'export * from "mirrorbus"', resolveDir: "." },
    globalName: "mirrorbus",
    bundle: true,
    write: false,
  }).outputFiles;
  await page.addScriptTag({ content: text });
  return page;
}
