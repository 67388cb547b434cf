// The swarm tick: applying it to a mirror, against decoding it with @colyseus/schema.
import assert from "node:assert/strict";
import { Decoder, Encoder, schema, t } from "@colyseus/schema";
import { medians, record, timed } from "./recording.js";

const entities = 10_000;
const moves = 1000;
const turnover = 10;
const ticks = 100;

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

// ---- Both systems encode the same ticks.

Encoder.BUFFER_SIZE = 4 << 20;
const world = new World();
const encoder = new Encoder(world);
const model = Array.from({ length: entities }, newDrone);
const add = (drone: Drone) => {
  world.drones.set(String(drone.id), new Peer(drone));
  return { type: "Drone", put: drone };
};
const first = model.map(add);
const whole = Uint8Array.from(encoder.encodeAll());
encoder.discardChanges();

const patches: Uint8Array[] = [];
function nextTick(): object[] {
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
  patches.push(Uint8Array.from(encoder.encode()));
  encoder.discardChanges();
  return lines;
}
const replay = await record("tests/bench/swarm.fbs", async (commit) => {
  await commit(first);
  for (let tick = 0; tick < ticks; tick++) await commit(nextTick());
});

// ---- Each gives microseconds a tick, and must end with the model's state.

function ours(readChanges: boolean): number {
  const { mirror, play } = replay();
  const drones = mirror.collection<Drone, number>("swarm.Drone");
  assert.ok(drones.get(1), "a look-up builds the key index, which each tick then keeps up");
  let read = 0;
  if (readChanges) drones.onChange(({ entity }) => (read += Math.sign(entity.id)));
  const time = timed(ticks, play);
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
  const time = timed(ticks, () => {
    for (const patch of patches) decoder.decode(patch);
  });
  assert.equal(copy.drones.size, entities);
  for (const drone of model) assert.deepEqual(copy.drones.get(String(drone.id))?.toJSON(), drone);
  return time;
}

const [apply, decode, applyAndRead] = medians(
  () => ours(false),
  theirs,
  () => ours(true),
);
console.log(
  JSON.stringify({
    apply_us: Math.round(apply),
    apply_and_read_us: Math.round(applyAndRead),
    colyseus_decode_us: Math.round(decode),
    apply_vs_colyseus: Number((apply / decode).toFixed(3)),
    apply_and_read_vs_colyseus: Number((applyAndRead / decode).toFixed(3)),
  }),
);
