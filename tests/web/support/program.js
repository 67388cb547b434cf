// Running the mirrorbus program.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const PROGRAM = path.resolve(
  process.env.MIRRORBUS_PROGRAM ??
    new URL("../../../build/bin/mirrorbus", import.meta.url).pathname,
);

// Long enough for a sanitised build on a loaded machine.
export const PATIENCE_MS = 90000;

export const SCHEMA = `
  namespace game;
  table Player { name:string (key); hp:ushort = 100; x:float; y:float; note:string; }
  root_type Player;`;

export const players = (count) =>
  Array.from({ length: count }, (_, i) => ({
    put: { name: `p${i}`, hp: i % 100, x: i % 317, y: Math.floor(i / 317) },
  }));

// Returns the first value that is truthy.
export async function until(condition) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(25)) {
    const value = await condition();
    if (value) return value;
    assert(Date.now() < deadline, `timed out on ${condition}`);
  }
}

export class Child {
  output = "";
  errors = "";

  constructor(command, args, options) {
    this.process = spawn(command, args, options);
    this.process.stdin.on("error", () => {}); // It may exit before it has read all.
    this.process.stdout.setEncoding("utf8").on("data", (text) => (this.output += text));
    this.process.stderr.setEncoding("utf8").on("data", (text) => (this.errors += text));
    this.ended = once(this.process, "close").then(([code]) => ({
      code,
      output: this.output,
      errors: this.errors,
    }));
  }

  // For `pub`. A change is an object, or a line as text.
  commit(changes) {
    const lines = [...changes, { commit: 0 }].map((line) =>
      typeof line === "string" ? line : JSON.stringify(line),
    );
    this.process.stdin.write(`${lines.join("\n")}\n`);
  }

  says(pattern) {
    return until(
      () => this.errors.match(pattern) ?? assert.equal(this.process.exitCode, null, this.errors),
    );
  }
}

// A folder, a broker and its clients, all of which go with the test.
export class Bench {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), "mirrorbus-web-"));
  #children = [];

  constructor(test) {
    test.after(() => this.close());
    this.write("game.fbs", SCHEMA);
  }

  async close() {
    for (const child of this.#children.filter((other) => other !== this.broker))
      child.process.kill("SIGKILL");
    this.broker?.process.kill("SIGTERM");
    await Promise.all(this.#children.map((child) => child.ended));
    fs.rmSync(this.folder, { recursive: true, force: true });
    if (this.broker) assert.equal((await this.broker.ended).code, 0, this.broker.errors);
  }

  write(name, text) {
    fs.writeFileSync(path.join(this.folder, name), text, { mode: 0o600 });
  }

  spawn(command, ...args) {
    const env = {
      ...process.env,
      MIRRORBUS_BROKER: this.endpoint ?? "tcp://127.0.0.1:*",
      XDG_STATE_HOME: path.join(this.folder, `state-${this.#children.length}`),
    };
    this.#children.push(new Child(command, args, { cwd: this.folder, env }));
    return this.#children.at(-1);
  }

  start(...args) {
    return this.spawn(PROGRAM, ...args);
  }

  // Returns the output of a command that must succeed.
  async run(...args) {
    const { code, output, errors } = await this.start(...args).ended;
    assert.equal(code, 0, errors);
    return output;
  }

  async startBroker(...flags) {
    this.broker = this.start("broker", ...flags);
    this.endpoint = (await this.broker.says(/listening on (\S+)\n/))[1];
    if (flags.includes("--http")) this.url = (await this.broker.says(/inspector at (\S+)\/\n/))[1];
    return this;
  }

  // A broker with keys. Each user gets NAME.key, and the token that tokenOf gives.
  async startKeyedBroker(users, ...flags) {
    for (const name of ["broker", ...Object.keys(users)]) await this.run("keygen", name);
    this.#configure(users);
    return this.startBroker("--config", "broker.toml", ...flags);
  }

  async reload(users, httpSettings) {
    this.#configure(users, httpSettings);
    this.broker.errors = "";
    this.broker.process.kill("SIGHUP");
    await this.broker.says(/reloaded keys/);
  }

  #configure(users, httpSettings = "") {
    const tables = Object.entries(users).map(([name, rights]) => {
      this.write(`${name}.token`, tokenOf(name));
      const key = fs.readFileSync(path.join(this.folder, `${name}.pub`), "utf8").trim();
      const settings = Object.entries({ keys: [key], token_files: [`${name}.token`], ...rights });
      return [
        `[users.${name}]`,
        ...settings.map(([setting, list]) => `${setting} = ${JSON.stringify(list)}`),
      ].join("\n");
    });
    this.write(
      "broker.toml",
      ['key_file = "broker.key"', "[http]", httpSettings, ...tables, ""].join("\n"),
    );
  }

  // Publishes one commit, and leaves the topic with the broker.
  async publish(topic, changes, ...flags) {
    const child = this.startPublisher(topic, ...flags);
    child.commit(changes);
    child.process.stdin.end();
    const { code, errors } = await child.ended;
    assert.equal(code, 0, errors);
  }

  startPublisher(topic, ...flags) {
    return this.start("pub", topic, "--schema", "game.fbs", ...flags);
  }

  // Waits until the broker has an ack from each of the topic's subscribers.
  untilLive(topic, subscribers) {
    return until(async () => {
      const rows =
        JSON.parse(await this.run("stats", "--json", topic)).topics[0]?.subscribers ?? [];
      return rows.filter(({ state }) => state === "live").length === subscribers;
    });
  }

  // Unlike fetch, it can send any header.
  async get(target, headers = {}, method = "GET") {
    const [response] = await once(
      http.request(this.url + target, { method, headers, agent: false }).end(),
      "response",
    );
    const text = Buffer.concat(await response.toArray()).toString();
    return {
      status: response.statusCode,
      headers: response.headers,
      text,
      json: () => JSON.parse(text),
    };
  }

  // Waits until the inspector's mirror of the topic is verified, or the request is refused.
  async entities(query, headers) {
    return until(async () => {
      const response = await this.get(`/api/entities?${new URLSearchParams(query)}`, headers);
      const waiting =
        response.status === 404 ||
        (response.status === 200 && response.json().state !== "verified");
      return !waiting && response;
    });
  }

  // A sample's value, by its name and labels as they are printed.
  async metric(sample, headers) {
    const line = (await this.get("/metrics", headers)).text
      .split("\n")
      .find((text) => text.startsWith(`${sample} `));
    return line && Number(line.slice(sample.length));
  }
}

export const HTTP = ["--http", "127.0.0.1:0"];
export const tokenOf = (user) => `secret-of-${user}-0123456789`;
export const bearer = (user) => ({ Authorization: `Bearer ${tokenOf(user)}` });
export const keysOf = (user) => ["--key", `${user}.key`, "--server-key", "broker.pub"];
