// Smooth motion and the rounding of a replay, against what C++ gives.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ChosenFields } from "../../src/motion/chosen-fields.js";
import { Playback } from "../../src/motion/playback.js";
import { withRoundedChanges } from "../../src/motion/replay.js";
import { encodeTable } from "../../src/schema/encode.js";
import type { AnyEntity } from "../../src/schema/entity-type.js";
import type { Type } from "../../src/schema/type.js";
import { Row } from "../../src/state/row.js";
import { Actor, Push } from "../generated/motion_mirrorbus.js";
import { vectorsIn } from "../support/vectors.js";

interface Shown {
  id: number;
  moment: number | undefined;
  numbers: number[];
}
interface MotionStep {
  in: "restart" | "frame" | "advance" | "replay";
  commit: number;
  time: number;
  now: number;
  age: number;
  elapsed: number;
  tiers?: number[];
  put?: { id: number; cell?: number; value: object }[];
  remove?: number[];
  value: object;
  pushes: object[];
  out: { moment: number; shown: Shown[]; numbers: number[] };
}

const [{ type: actor }, { type: push }] = [Actor, Push] as unknown as { type: Type }[];

const stored = (type: Type, value: object) =>
  Row.predicted(type, encodeTable(type, value), 0n, 0n).value(type) as AnyEntity;

function numbersOf(entity: AnyEntity): number[] {
  const { pos, hp, score, yaw, spin, stance, life, tilt, joints } = entity as unknown as Actor;
  const fixed = [pos.x, pos.y, hp, Number(score), yaw, spin.x, spin.y, spin.z, spin.w];
  return [...fixed, stance, life, tilt ?? -1, ...(joints ?? [])];
}

function assertNear(actual: number[], expected: number[], where: string): void {
  const near = actual.every((number, i) => Math.abs(number - expected[i]) < 6e-6);
  if (!near || actual.length !== expected.length) assert.deepEqual(actual, expected, where);
}

for (const [name, steps] of vectorsIn("motion")) {
  await test(`the vector motion/${name} gives what C++ gave`, () => {
    const playback = new Playback();
    const set = playback.add(
      new ChosenFields(actor, {
        position: ["pos"],
        linear: ["hp", "score", "tilt", "joints"],
        angles: ["yaw"],
        rotations: ["spin"],
        stepped: ["stance"],
        teleports: "life",
        maxSpeed: 50,
        fullTurn: 360,
      }),
    );
    for (const [index, step] of (steps as MotionStep[]).entries()) {
      const where = `step ${index + 1}`;
      if (step.in === "replay") {
        let self = stored(actor, step.value);
        for (const each of step.pushes) {
          const [{ pos }, { by }] = [self, stored(push, each)] as unknown as [Actor, Push];
          self = withRoundedChanges(actor, self, { pos: { x: pos.x + by.x, y: pos.y + by.y } });
        }
        assertNear(numbersOf(self), step.out.numbers, where);
      } else if (step.in === "advance") {
        playback.advance(step.elapsed, step.now);
        assert.equal(playback.moment, step.out.moment, where);
        const shown: Shown[] = [];
        for (const [id, entity] of set.entities) {
          const chosen = playback.read(set, entity);
          const moment = playback.momentOf(entity);
          if (chosen) shown.push({ id: Number(id), moment, numbers: numbersOf(chosen) });
        }
        shown.sort((a, b) => a.id - b.id);
        const moments = (list: Shown[]) => list.map(({ id, moment }) => [id, moment]);
        assert.deepEqual(moments(shown), moments(step.out.shown), where);
        for (const [i, { numbers }] of shown.entries())
          assertNear(numbers, step.out.shown[i].numbers, where);
      } else {
        const { commit: number, time, tiers: tierTimes = [time] } = step;
        const commit = { number, time, tierTimes, tierOf: Number };
        if (step.in === "restart") playback.restart(commit, step.age);
        else playback.begin(commit);
        for (const id of step.remove ?? []) playback.remove(set, BigInt(id));
        for (const { id, cell = 0, value } of step.put ?? []) {
          const entity = stored(actor, value);
          playback[step.in === "restart" ? "seed" : "put"](set, BigInt(id), BigInt(cell), entity);
        }
        playback.end(step.now);
        const delays = tierTimes.map((_, tier) => playback.timelines[tier].delay);
        assert.deepEqual({ delays, tracked: set.entities.size }, step.out, where);
      }
    }
  });
}
