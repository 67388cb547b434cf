// Real bundlers, test runners and frameworks. ../toolchains/check.sh installs them and runs this.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { promisify } from "node:util";
import { launchChromium } from "./support/browser.js";
import { startMobs } from "./support/clients.js";
import { eventually, Program } from "./support/programs.js";

const cleanUps: (() => unknown)[] = [];
const { broker } = await startMobs({ after: (cleanUp) => cleanUps.push(cleanUp) });
const expected = "1 confirmed 1,2";
const imports = 'import * as mirrorbus from "mirrorbus"; import scenario from "./scenario.cjs";';
const requires = 'const mirrorbus = require("mirrorbus"), scenario = require("./scenario.cjs");';
const call = (wrap = "undefined") => `scenario(mirrorbus, "${broker.url}", ${wrap})`;

const node = async (...args: string[]) =>
  (await promisify(execFile)(process.execPath, args, { timeout: 120_000 })).stdout.trim();
const evaluate = (program: string) => node("--input-type=module", "-e", program);

const check = `test("it", async () => expect(await ${call()}).toBe("${expected}"), 30000);`;
await writeFile("jest.config.json", '{"transform": {}, "testMatch": ["**/*.spec.*js"]}');
await writeFile("required.spec.cjs", requires + check);
await writeFile("imported.spec.mjs", imports + check);
await writeFile("printing.mjs", `${imports} ${call()}.then(console.log);`);
await writeFile(
  "page.mjs",
  `${imports} ${call()}.catch(String).then((text) => (document.title = text));`,
);
const page = (script: string) =>
  `<!doctype html><meta charset="utf-8"><script type="module" src="${script}"></script>`;
await writeFile("index.html", page("./page.mjs"));

for (const environment of ["node", "jsdom"]) {
  const jest = ["node_modules/jest/bin/jest.js", "-i", `--env=${environment}`];
  await test(`Jest in ${environment}, by require`, async () => {
    await node(...jest, "required");
  });
  await test(`Jest in ${environment}, by import`, async () => {
    await node("--experimental-vm-modules", ...jest, "imported");
  });
}

for (const environment of ["node", "jsdom", "happy-dom"]) {
  await test(`Vitest in ${environment}`, async () => {
    const vitest = ["node_modules/vitest/vitest.mjs", "run", "--globals"];
    await node(...vitest, `--environment=${environment}`, "imported");
  });
}

const frameworks = {
  vue: "(value) => framework.ref(value).value",
  mobx: "framework.observable",
  "valtio/vanilla": "(value) => framework.snapshot(framework.proxy(value))",
};
for (const [name, wrap] of Object.entries(frameworks)) {
  await test(`the state of ${name}`, async () => {
    const program = `${imports} import * as framework from "${name}"; console.log(await ${call(wrap)})`;
    assert.equal(await evaluate(program), expected);
  });
}

const webpack = (config: object) =>
  evaluate(`import webpack from "webpack";
    webpack(${JSON.stringify({ mode: "production", performance: false, ...config })}, (error, stats) => {
      const warnings = stats?.toJson().warnings.filter(({ moduleName }) => !/\\/ws\\//.test(moduleName));
      if (error || stats.hasErrors() || warnings.length) throw error ?? new Error(String(stats));
    });`);
const esbuild = (options: object) =>
  evaluate(`import { build } from "esbuild";
    await build(${JSON.stringify({ bundle: true, ...options })});`);

await test("webpack for Node", async () => {
  await webpack({ entry: "./printing.mjs", target: "node", output: { filename: "node.js" } });
  assert.equal(await node("dist/node.js"), expected);
});

await test("esbuild for Node", async () => {
  await esbuild({ entryPoints: ["printing.mjs"], platform: "node", outfile: "dist/esbuild.cjs" });
  assert.equal(await node("dist/esbuild.cjs"), expected);
});

await test("in Chromium", async (t) => {
  const browser = await launchChromium(t);
  const visit = async (url: string) => {
    const tab = await browser.newPage();
    await tab.goto(url);
    // Vite's server may load the page again, once it has prepared the packages.
    await eventually("the result", () =>
      tab.title().then(
        (title) => title && !title.startsWith("Loading"),
        () => false,
      ),
    );
    assert.equal(await tab.title(), expected);
  };
  const files = createServer(({ url = "" }, response) => {
    response.setHeader("Content-Type", url.endsWith(".js") ? "text/javascript" : "text/html");
    readFile(`dist${url}`).then(
      (file) => response.end(file),
      () => response.end(page(`${url}.js`)),
    );
  }).listen(0, "127.0.0.1");
  t.after(() => files.close());
  await once(files, "listening");
  const site = `http://127.0.0.1:${(files.address() as AddressInfo).port}`;
  const vite = "node_modules/vite/bin/vite.js";

  await t.test("webpack", async () => {
    await webpack({ entry: "./page.mjs", output: { filename: "webpack.js" } });
    await visit(`${site}/webpack`);
  });
  await t.test("esbuild", async () => {
    await esbuild({ entryPoints: ["page.mjs"], minify: true, outfile: "dist/esbuild.js" });
    await visit(`${site}/esbuild`);
  });
  await t.test("Vite's build", async () => {
    await node(vite, "build");
    await visit(`${site}/index.html`);
  });
  await t.test("Vite's server", async (t) => {
    // It serves an application's own files as they are, so they have to be ES modules.
    const scenario = await readFile("scenario.cjs", "utf8");
    await writeFile("scenario.mjs", scenario.replace("module.exports =", "export default"));
    await writeFile("page.mjs", (await readFile("page.mjs", "utf8")).replace(".cjs", ".mjs"));
    const args = [vite, "--host", "127.0.0.1", "--port", "0"];
    const server = new Program(t, process.execPath, args, { NO_COLOR: "1" });
    await visit(await server.says(/(http:\/\/127\S+)/));
  });
});

for (const cleanUp of cleanUps) await cleanUp();
