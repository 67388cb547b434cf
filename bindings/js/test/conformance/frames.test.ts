import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import type { TestContext } from "node:test";
import { Bus, cellOf, idOf, isAbsent } from "mirrorbus";
import type { Init, Mirror, SubscribeOptions } from "mirrorbus";
import type { Type } from "../../src/schema/type.js";
import { Mob as NewMob } from "../generated/new_mirrorbus.js";
import { Colour, Everything, Numbered, Wide } from "../generated/types_mirrorbus.js";
import { ScriptedBroker } from "../support/scripted-broker.js";
import { fromJson, readVector, sorted, vectorFolder } from "../support/vectors.js";
import type { Named } from "../support/vectors.js";

async function subscribe(
  t: TestContext,
  options?: SubscribeOptions,
): Promise<[Mirror, ScriptedBroker]> {
  const broker = new ScriptedBroker();
  const bus = Bus.viaBroker(await broker.start(t), { timeout: 600_000 });
  t.after(() => {
    void bus.close();
  });
  return [bus.subscribe("vectors", options), broker];
}

for (const file of readdirSync(vectorFolder)) {
  await test(`a mirror passes ${file}`, async (t) => {
    const [mirror, broker] = await subscribe(t);
    const events: Named[] = [];
    mirror.onChange((change) => {
      const { kind, type, entity } = change;
      const changed = Object.keys(entity).filter((name) => change.changed(name));
      events.push({ kind, type, id: String(idOf(entity)), ...(kind === "updated" && { changed }) });
    });
    for (const [i, step] of readVector(file).entries()) {
      await broker.play(step);
      const { stats, types } = mirror;
      const typeCalled = (name: string) =>
        (types.find((type) => type.name === name) as unknown as { type: Type }).type;
      const entities = types.flatMap(({ name }) =>
        Array.from(mirror.collection(name), (value) => ({
          type: name,
          id: String(idOf(value)),
          cell: String(cellOf(value)),
          value,
        })),
      );
      assert.deepEqual(
        {
          line: i + 1,
          state: mirror.state,
          commit: String(mirror.lastCommit.number),
          digest: String(mirror.lastCommit.digest),
          counters: {
            frames: stats.frames,
            frames_lost: stats.framesLost,
            frames_refused: stats.framesRefused,
            stale_refs: stats.staleRefs,
            divergences: stats.divergences,
            baselines: stats.baselines,
            repairs: stats.repairs,
            range_repairs: stats.rangeRepairs,
          },
          events: sorted(events.splice(0)),
          entities: sorted(entities),
        },
        {
          line: i + 1,
          ...step.out,
          entities: step.out.entities.map((entity) => ({
            ...entity,
            value: fromJson(typeCalled(entity.type), entity.value),
          })),
        },
      );
    }
  });
}

await test("every value that is read can be written, to the same bytes as C++ stores", async (t) => {
  const [mirror, broker] = await subscribe(t, { types: [Everything, Numbered], join: true });
  const all = mirror.collection(Everything);
  const seen: Everything[] = [];
  mirror.addMutator("put", Everything, (tx, value) => {
    tx.put(Everything, value);
  });
  const steps = readVector("fields.jsonl");
  await broker.play(steps[0]);
  for (const step of steps.slice(1, 5)) {
    await broker.play(step);
    const value = all.get("a");
    assert.ok(value);
    seen.push(value);
  }
  assert.deepEqual(
    [seen[1].u64, seen[1].colour, seen[1].wide],
    [2n ** 53n + 1n, Colour.Blue, Wide.Huge],
  );
  assert.deepEqual(
    seen.map(({ padded }) => isAbsent(padded)),
    [true, false, true, true],
  );
  const numbered = mirror.collection(Numbered).get(2n ** 64n - 1n);
  assert.equal(numbered?.n, 1);
  assert.equal(all.find(idOf(numbered)), undefined);

  for (const [i, value] of seen.entries()) {
    const [other, otherBroker] = await subscribe(t, { types: [Everything], join: true });
    for (const step of steps.slice(0, i + 2)) await otherBroker.play(step);
    const confirmed = other.collection(Everything).get("a");
    other.addMutator("put", Everything, (tx, given) => {
      tx.put(Everything, given);
    });
    other.onChange(() => assert.fail("the bytes differ"));
    void other.mutate("put", Everything, value);
    assert.notEqual(other.collection(Everything).get("a"), confirmed);
    assert.deepEqual(other.collection(Everything).get("a"), value);
  }

  const refused: [Init<Everything>, RegExp][] = [
    [{}, /Everything.name is required/],
    [{ name: "a", u8: 256 }, /Everything.u8 must be within/],
    [{ name: "a", u64: 2 ** 53 }, /u64 must be an exact integer/],
    [{ name: "a", item: { parts: [{ count: 0.5 }] } }, /item.parts\[0\].count/],
    [{ name: "a", padded: { pair: [1] } }, /pair must have 2 elements/],
    [{ name: "a", level: 10.1 }, /Everything.level: 10.1 is out of range \(-10 to 10\)/],
    [{ name: "a", place: { x: NaN } }, /place.x: NaN is out of range/],
    [{ name: "a", path: [{ y: -1 }] }, /path.y: -1 is out of range/],
    // @ts-expect-error: there is no such field.
    [{ name: "a", hp: 1 }, /has no field hp/],
    // @ts-expect-error: this is the wrong type.
    [{ name: "a", text: 1 }, /text must be a string/],
  ];
  for (const [value, message] of refused)
    assert.throws(() => mirror.mutate("put", Everything, value), message);
  assert.equal(mirror.pendingMutations, 0);
});

await test("a typed mirror follows keys through changes of schema, and fills in its own defaults", async (t) => {
  const [mirror, broker] = await subscribe(t, { types: [NewMob] });
  const events: string[] = [];
  mirror.collection(NewMob).onChange(({ kind, entity }) => {
    if (entity.id === 1) events.push(`${kind} ${entity.hp} ${entity.title}`);
  });
  for (const step of readVector("schema.jsonl")) await broker.play(step);
  assert.deepEqual(events, [
    "added 100 null",
    "updated 9 null",
    "updated 50 chief",
    "updated 50 ",
    "updated 100 null",
  ]);
});

await test("a mirror that holds on gaps never shows a mix of commits", async (t) => {
  const [mirror, broker] = await subscribe(t, { holdOnGap: true });
  const commits: string[] = [];
  mirror.onCommit(({ number }, verified) => commits.push(`${number} ${verified}`));
  for (const step of readVector("loss.jsonl").slice(0, 4)) await broker.play(step);
  assert.deepEqual(commits, ["1 true", "3 true"]);
});

await test("a damaged frame is never shown as verified, and breaks nothing", async (t) => {
  const steps = readVector("fields.jsonl");
  const whole = Buffer.from(steps[2].frame ?? "", "base64");
  const replay = async (frame: Buffer) => {
    const [mirror, broker] = await subscribe(t);
    for (const step of [steps[0], steps[1], { ...steps[2], frame: frame.toString("base64") }])
      await broker.play(step);
    return { mirror, entities: [...mirror.collection("vectors.Everything")] };
  };
  const sound = await replay(whole);
  const places = [...whole.keys()].filter((at) => at % 9 === 0);
  const damaged = await Promise.all(
    places.map((at) => replay(Buffer.from(whole).fill(whole[at] ^ 0xff, at, at + 1))),
  );
  for (const { mirror, entities } of damaged) {
    if (mirror.state === "verified" && mirror.lastCommit.number > 1n)
      assert.deepEqual(entities, sound.entities);
  }
  assert.ok(damaged.some(({ mirror }) => mirror.stats.framesRefused > 0));
  assert.ok(damaged.some(({ mirror }) => mirror.stats.divergences > 0));
});
