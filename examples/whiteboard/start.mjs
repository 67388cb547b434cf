#!/usr/bin/env node
// Builds the page, and runs it with a broker and the authority until it is interrupted.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

const here = import.meta.dirname;
const client = join(here, "../../bindings/js");
const children = new Set();
const say = (line) => process.stdout.write(`${line}\n`);

function fail(message) {
  process.stderr.write(`whiteboard: ${message}\n`);
  process.exit(1);
}
process.on("uncaughtException", (error) => fail(error.message));
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));

const { values: options } = parseArgs({
  options: {
    bin: { type: "string", default: join(here, "../../build/bin") },
    port: { type: "string", default: "7480" },
    "client-timeout": { type: "string", default: "10" },
  },
});

function program(name) {
  const path = resolve(options.bin, name);
  if (!existsSync(path)) fail(`there is no ${path}: build with ./run build, or give --bin FOLDER`);
  return path;
}

function run(name, args, settings) {
  const child = spawn(program(name), args, settings);
  children.add(child);
  return child.on("exit", () => children.delete(child));
}

/** Whether a file of the package is missing, or older than one that it is made from. */
function isOutdated(made, sources) {
  const time = (path) => statSync(join(client, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return sources.some((source) => time(source) > time(made));
}

function buildScript(brokerUrl) {
  const npm = (...args) => execFileSync("npm", args, { cwd: client, stdio: "inherit" });
  const sources = readdirSync(join(client, "src"), { recursive: true }).map(
    (name) => `src/${name}`,
  );
  if (isOutdated("node_modules/.package-lock.json", ["package-lock.json"])) npm("ci");
  if (isOutdated("dist/index.js", [...sources, "../../schemas/wire.fbs"])) npm("run", "build");
  execFileSync(program("mirrorbus"), ["gen", "whiteboard.fbs", "--lang", "ts", "--out", "page"], {
    cwd: here,
  });
  return createRequire(join(client, "package.json"))("esbuild").buildSync({
    entryPoints: [join(here, "page/main.ts")],
    alias: { mirrorbus: join(client, "dist/index.js") },
    define: { BROKER_URL: JSON.stringify(brokerUrl) },
    tsconfigRaw: {},
    bundle: true,
    format: "esm",
    write: false,
  }).outputFiles[0].text;
}

// A broker that ends comes back on the same ports, to show how the pages recover.
function startBroker(endpoint, http) {
  const flags = ["--memory", "--client-timeout", options["client-timeout"]];
  const broker = run("mirrorbus", ["broker", "--listen", endpoint, "--http", http, ...flags], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  let last = "";
  let started = false;
  broker.on("close", () => {
    if (started) void sleep(1500).then(() => startBroker(endpoint, http));
    else fail(`the broker did not start: ${last}`);
  });
  return new Promise((ready) => {
    createInterface(broker.stderr).on("line", (line) => {
      last = line;
      endpoint = /listening on (\S+)/.exec(line)?.[1] ?? endpoint;
      const inspector = /inspector at http:\/\/([^/]+)/.exec(line);
      if (!inspector) return;
      started = true;
      http = inspector[1];
      say(`Broker:    process ${broker.pid}; kill it, and it comes back`);
      ready({ endpoint, http });
    });
  });
}

const { endpoint, http } = await startBroker("tcp://127.0.0.1:*", "127.0.0.1:0");
const secret = randomUUID();
run("mirrorbus-whiteboard", [endpoint], {
  stdio: "inherit",
  env: { ...process.env, WHITEBOARD_SECRET: secret },
}).on("exit", () => fail("the authority has stopped"));

const files = new Map([
  ["/", ["text/html", readFileSync(join(here, "page/index.html"))]],
  ["/style.css", ["text/css", readFileSync(join(here, "page/style.css"))]],
  ["/main.js", ["text/javascript", buildScript(`ws://${http}`)]],
]);
const server = createServer((request, response) => {
  const [type, body] = files.get(request.url.split("?")[0]) ?? ["text/plain", undefined];
  response.writeHead(body ? 200 : 404, { "content-type": `${type}; charset=utf-8` }).end(body);
});
await once(server.listen(Number(options.port), "127.0.0.1"), "listening");
const page = `http://127.0.0.1:${server.address().port}/`;
say(`Inspector: http://${http}/\nEditors:   ${page}#secret=${secret}\nGuests:    ${page}`);
