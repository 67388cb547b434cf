// The swarm tick: applying it to a mirror, against decoding it with @colyseus/schema.
import assert from "node:assert/strict";
import { Decoder, Encoder, schema, t } from "@colyseus/schema";
import { Mirror } from "../src/client/mirror.js";
import { MirrorCore } from "../src/client/mirror-core.js";
import { BrokerSession } from "../src/session/broker-session.js";
import { Broker, patience } from "../test/support/programs.js";

const entities = 10_000;
const moves = 1000;
const turnover = 10;
const ticks = 100;
const rounds = 9;

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const within = (reach: number) => Math.fround((2 * random() - 1) * reach);
let lastId = 0;
function newDrone() {
  const id = ++lastId;
  return {
    id,
    x: within(1000),
    y: within(1000),
    z: within(1000),
    vx: within(1),
    vy: within(1),
    vz: within(1),
    yaw: within(3),
    hp: 100,
    kind: id % 5,
    flags: 0,
    owner: id % 64,
    name: `drone${String(id).padStart(7, "0")}`,
  };
}
type Drone = ReturnType<typeof newDrone>;

const Peer = schema(
  {
    id: t.uint32(),
    x: t.float32(),
    y: t.float32(),
    z: t.float32(),
    vx: t.float32(),
    vy: t.float32(),
    vz: t.float32(),
    yaw: t.float32(),
    hp: t.uint16(),
    kind: t.uint8(),
    flags: t.uint8(),
    owner: t.uint32(),
    name: t.string(),
  },
  "Peer",
);
const World = schema({ drones: t.map(Peer) }, "World");

// ---- Both systems encode the same ticks. Ours come from a real publisher, through a real broker.

const cleanUps: (() => unknown)[] = [];
const broker = await new Broker({ after: (cleanUp) => cleanUps.unshift(cleanUp) }).start();
const commit = broker.publish("swarm", "tests/bench/swarm.fbs");
const calls: { live: boolean; replay: (to: MirrorCore) => void }[] = [];

class Recorder extends MirrorCore {
  override onNote(...args: Parameters<MirrorCore["onNote"]>): void {
    calls.push({
      live: false,
      replay: (to) => {
        to.onNote(...args);
      },
    });
    super.onNote(...args);
  }
  override onPiece(...args: Parameters<MirrorCore["onPiece"]>): void {
    calls.push({
      live: args[0].request === 0,
      replay: (to) => {
        if (args[0].request !== 0) to.replica.takeRequest(args[1], 0, () => false);
        to.onPiece(...args);
      },
    });
    super.onPiece(...args);
  }
}
const idle = { wake: () => undefined, remove: () => undefined };
const connection = new BrokerSession([new URL(broker.url + "/ws")], "", 60_000);
const recorded = new Mirror(
  connection.add((channel) => new Recorder(channel, "swarm", {}, connection)),
  false,
  undefined,
);

Encoder.BUFFER_SIZE = 4 << 20;
const world = new World();
const encoder = new Encoder(world);
const model = Array.from({ length: entities }, newDrone);
const add = (drone: Drone) => {
  world.drones.set(String(drone.id), new Peer(drone));
  return { type: "Drone", put: drone };
};
await recorded.waitVerified({ commit: commit(model.map(add)), ...patience });
const whole = Uint8Array.from(encoder.encodeAll());
encoder.discardChanges();

const patches: Uint8Array[] = [];
for (let tick = 0; tick < ticks; tick++) {
  const chosen = new Set<number>();
  while (chosen.size < moves + turnover) chosen.add(Math.floor(random() * entities));
  const lines = [...chosen].flatMap((index, i): object[] => {
    const { id, x, y, z } = model[index];
    if (i < turnover) {
      world.drones.delete(String(id));
      return [{ type: "Drone", remove: id }, add((model[index] = newDrone()))];
    }
    const moved = {
      x: Math.fround(x + within(1)),
      y: Math.fround(y + within(1)),
      z: Math.fround(z + within(1)),
    };
    for (const drone of [model[index], world.drones.get(String(id)) ?? {}])
      Object.assign(drone, moved);
    return [{ type: "Drone", patch: { id, ...moved } }];
  });
  await recorded.waitVerified({ commit: commit(lines), ...patience });
  patches.push(Uint8Array.from(encoder.encode()));
  encoder.discardChanges();
}
connection.close();
for (const cleanUp of cleanUps) await cleanUp();

// ---- Each gives microseconds a tick, and must end with the model's state.

function timed(run: () => void): number {
  const start = performance.now();
  run();
  return ((performance.now() - start) * 1000) / ticks;
}

function ours(readChanges: boolean): number {
  const core = new MirrorCore(1, "swarm", {}, idle);
  const mirror = new Mirror(core, false, undefined);
  const first = calls.findIndex(({ live }) => live);
  for (const { replay } of calls.slice(0, first)) replay(core);
  const drones = mirror.collection<Drone, number>("swarm.Drone");
  assert.ok(drones.get(1), "a look-up builds the key index, which each tick then keeps up");
  let read = 0;
  if (readChanges) drones.onChange(({ entity }) => (read += Math.sign(entity.id)));
  const time = timed(() => {
    for (const { replay } of calls.slice(first)) replay(core);
  });
  assert.deepEqual(
    [mirror.state, drones.size, read],
    ["verified", entities, readChanges ? ticks * (moves + 2 * turnover) : 0],
  );
  for (const drone of model) assert.deepEqual(drones.get(drone.id), drone);
  return time;
}

function theirs(): number {
  const copy = new World();
  const decoder = new Decoder(copy);
  decoder.decode(whole);
  const time = timed(() => {
    for (const patch of patches) decoder.decode(patch);
  });
  assert.equal(copy.drones.size, entities);
  for (const drone of model) assert.deepEqual(copy.drones.get(String(drone.id))?.toJSON(), drone);
  return time;
}

const times = Array.from({ length: rounds }, () => [ours(false), theirs(), ours(true)]);
const [apply, decode, applyAndRead] = [0, 1, 2].map(
  (i) => times.map((round) => round[i]).sort((a, b) => a - b)[rounds >> 1],
);
console.log(
  JSON.stringify({
    apply_us: Math.round(apply),
    apply_and_read_us: Math.round(applyAndRead),
    colyseus_decode_us: Math.round(decode),
    apply_vs_colyseus: Number((apply / decode).toFixed(3)),
  }),
);
