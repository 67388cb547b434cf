// The gateway's framing, as docs/reference/websocket.md gives it.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import WebSocket from "ws";

export function pack(envelope, piece = Buffer.alloc(0)) {
  const header = Buffer.alloc(8);
  header.writeUInt32LE(envelope.length);
  return Buffer.concat([header, envelope, Buffer.alloc(-envelope.length & 7), piece]);
}

export function unpack(message) {
  const size = message.readUInt32LE(0);
  const piece = message.subarray(8 + size + (-size & 7));
  return [message.subarray(8, 8 + size), ...(piece.length > 0 ? [piece] : [])];
}

export function dial(bench, options = {}, protocol = "mirrorbus.v1") {
  const socket = new WebSocket(`${bench.url.replace("http", "ws")}/ws`, protocol, options);
  socket.closed = new Promise((done) =>
    socket.on("close", (code, reason) => done([code, String(reason)])),
  );
  return socket;
}

export async function connect(bench, token, options) {
  const socket = dial(bench, options);
  await once(socket, "open");
  if (token !== undefined) socket.send(token);
  return socket;
}

function flatc(bench, ...args) {
  const schema = new URL("../../../schemas/wire.fbs", import.meta.url).pathname;
  execFileSync(
    process.env.FLATC ?? "flatc",
    ["--root-type", "mirrorbus.fb.Envelope", schema, ...args],
    { cwd: bench.folder },
  );
}

// Envelopes from and to FlatBuffers' JSON text.
export function encode(bench, json) {
  bench.write("envelope.json", json);
  flatc(bench, "--binary", "envelope.json");
  return pack(fs.readFileSync(path.join(bench.folder, "envelope.bin")));
}

export function decode(bench, message) {
  bench.write("envelope.bin", unpack(message)[0]);
  flatc(bench, "--json", "--raw-binary", "--", "envelope.bin");
  return fs.readFileSync(path.join(bench.folder, "envelope.json"), "utf8");
}

const [MORE, LONG, COMMAND] = [1, 2, 4];
const GREETING_BYTES = 64;

function zmtpFrame(flags, body) {
  const header = Buffer.alloc(9, flags | LONG);
  header.writeBigUInt64BE(BigInt(body.length), 1);
  return Buffer.concat([header, body]);
}

// Poses as a broker's ROUTER, in ZMTP 3.0, and passes each client on to the gateway. That lets the
// real commands be WebSocket clients. Returns its endpoint.
export async function startBridge(test, bench, token = "") {
  const server = net.createServer(async (client) => {
    client.on("error", () => {});
    const socket = await connect(bench, token).catch(() => undefined);
    if (!socket) return client.destroy();
    socket.on("error", () => {}).on("close", () => client.destroy());
    client.on("close", () => socket.close());
    const greeting = Buffer.alloc(GREETING_BYTES);
    greeting.write("\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL", "latin1");
    client.write(greeting);
    socket.on("message", (message) => {
      const parts = unpack(message);
      client.write(
        Buffer.concat(parts.map((part, i) => zmtpFrame(i + 1 < parts.length ? MORE : 0, part))),
      );
    });

    let input = Buffer.alloc(0);
    let at = GREETING_BYTES;
    const parts = [];
    client.on("data", (data) => {
      input = Buffer.concat([input, data]);
      while (input.length >= at + (input[at] & LONG ? 9 : 2)) {
        const flags = input[at];
        const start = at + (flags & LONG ? 9 : 2);
        const end = start + (flags & LONG ? Number(input.readBigUInt64BE(at + 1)) : input[at + 1]);
        if (input.length < end) break;
        if (flags & COMMAND) {
          client.write(
            zmtpFrame(COMMAND, Buffer.from("\x05READY\x0bSocket-Type\0\0\0\x06ROUTER", "latin1")),
          );
        } else {
          parts.push(input.subarray(start, end));
          if (!(flags & MORE)) socket.send(pack(...parts.splice(0)));
        }
        [input, at] = [input.subarray(end), 0];
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close());
  return `tcp://127.0.0.1:${server.address().port}`;
}
