// What the store gives applications: entities, patched vectors, and views that move.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Change } from "../../src/client/collection.js";
import { allPublic } from "../../src/state/cells.js";
import type { ElementRange } from "../../src/state/element-ranges.js";
import { cellOf, idOf } from "../../src/state/entity-identity.js";
import { LongValue } from "../../src/state/long-value.js";
import { Chunk } from "../generated/chunks_mirrorbus.js";
import { Mob } from "../generated/old_mirrorbus.js";
import { Body, FedStore, littleEndian, seededRandom } from "../support/frames.js";
import { shape, varint, whole } from "../support/frames.js";

const range = (length: number, first = 0) => Array.from({ length }, (_, i) => first + i);
const bytesOf = (numbers: number[]) => [...new Uint8Array(Uint32Array.from(numbers).buffer)];
const mobs = (slots: number[], cell: bigint) =>
  whole(slots, [...bytesOf(slots), ...slots.flatMap(() => [100, 0])], cell, 12);
const update = (slot: number, column: number[]) => [
  ...shape("fields", false, 1),
  ...new Body([slot]).generation().bits(0, 1).finish(),
  ...column,
];
const chunk = (blocks: number[], cell = 0n) =>
  whole([0], [...littleEndian(1, 4), ...varint(8 * blocks.length + 1), ...bytesOf(blocks)], cell);

function patch(blocks: number[], runs: ElementRange[]): number[] {
  const column = [...varint(8 * blocks.length + 2), ...varint(runs.length)];
  let end = 0;
  for (const { first, count } of runs) {
    column.push(...varint(4 * (first - end)), ...varint(4 * count));
    column.push(...bytesOf(blocks.slice(first, (end = first + count))));
  }
  return update(0, column);
}

function rangesWhere(length: number, within: (index: number) => boolean): ElementRange[] {
  const ranges: ElementRange[] = [];
  for (const i of range(length).filter(within)) {
    const last = ranges.at(-1);
    if (last && last.first + last.count === i) last.count++;
    else ranges.push({ first: i, count: 1 });
  }
  return ranges;
}

function listenTo<T>(fed: FedStore<T>): Change<T>[] {
  const changes: Change<T>[] = [];
  fed.collection.onChange((change) => changes.push(change));
  return changes;
}

await test("an entity is a plain object, which is replaced only when it changes", () => {
  const fed = new FedStore(Mob);
  const changes = listenTo(fed);
  fed.apply(mobs([1, 2], 2n ** 64n - 1n));
  fed.contents.announce();
  const [one, two] = fed.collection;
  fed.apply(update(1, [7, 0]));
  fed.contents.announce();
  assert.deepEqual([one, { ...one }, structuredClone(one)], Array(3).fill({ id: 1, hp: 100 }));
  assert.deepEqual([idOf(one), cellOf(one)], [2n ** 32n + 1n, 2n ** 64n - 1n]);
  assert.throws(() => idOf({ ...one }), /not an entity/);
  assert.deepEqual(fed.collection.get(1), { id: 1, hp: 7 });
  assert.equal(changes[2].before, one);
  assert.equal(changes[2].entity, fed.collection.get(1));
  assert.equal(fed.collection.get(2), two);
  assert.throws(() => changes[2].changedRanges("hp"), /Mob.hp is not a vector/);
});

await test("every version of a patched vector keeps its value, its ranges and its digest", () => {
  for (const seed of [1, 2, 3]) {
    const random = seededRandom(seed);
    const fed = new FedStore(Chunk);
    const changes = listenTo(fed);
    const versions: number[][] = [[]];
    let blocks = range(3000);
    fed.apply(chunk(blocks));
    for (let step = 0; step < 150; step++) {
      const old = blocks;
      const size = [random(6), random(3000), old.length + 1].at(random(25)) ?? old.length;
      // Some of the runs write what is there already.
      const written = new Set(range(random(4)).flatMap(() => range(random(80), random(size))));
      const isWritten = (i: number) => i >= old.length || written.has(i);
      blocks = range(size).map((i) => (isWritten(i) ? random(3) << (8 * random(4)) : old[i]));
      fed.apply(patch(blocks, rangesWhere(size, isWritten)));
      // Listeners hear of some frames together.
      if (random(3) === 0) continue;
      fed.contents.announce();
      if (String(blocks) !== String(versions.at(-1)) || versions.length === 1)
        versions.push(blocks);
      assert.equal(changes.length, versions.length - 1);
      // The others are first read after many more patches.
      if (random(2) === 0)
        assert.deepEqual(changes.at(-1)?.entity.blocks, Uint32Array.from(blocks));
      const fresh = new FedStore(Chunk);
      fresh.apply(chunk(blocks));
      assert.equal(fed.store.digest(), fresh.store.digest());
    }
    fed.apply([...shape("destroyed"), ...new Body([0]).generation().cell().finish()]);
    fed.contents.announce();
    assert.deepEqual(changes.pop()?.changedRanges("blocks"), []);
    changes.forEach((change, i) => {
      const [before, after] = [versions[i], versions[i + 1]];
      const differing = rangesWhere(after.length, (at) => before[at] !== after[at]);
      assert.deepEqual(change.changedRanges("blocks"), differing);
      assert.deepEqual(change.entity.blocks, Uint32Array.from(after));
      assert.deepEqual(change.before.blocks, Uint32Array.from(i === 0 ? after : before));
    });
  }
});

await test("a patch is written in place, but not for ever, and not into bytes that are kept", () => {
  let value = new LongValue(new Uint8Array(4096));
  const buffers = [value.borrow()];
  for (const i of range(20, 1)) {
    value = value.patched(4096, [{ at: 0, bytes: Uint8Array.of(i) }]);
    buffers.push(value.borrow());
  }
  assert.equal(new Set(buffers).size, 3);
  const kept = value.keep();
  value.patched(4096, [{ at: 0, bytes: Uint8Array.of(99) }]);
  assert.equal(kept[0], 20);
});

await test("the vector that an application has is its own", () => {
  const fed = new FedStore(Chunk);
  const blocks = range(3000);
  fed.apply(chunk(blocks));
  fed.collection.get(1)?.blocks?.fill(0);
  blocks[5] = 9;
  fed.apply(patch(blocks, [{ first: 5, count: 1 }]));
  assert.deepEqual(fed.collection.get(1)?.blocks, Uint32Array.from(blocks));
});

await test("a view's memory follows its entities, whichever slots it has had", () => {
  const fed = new FedStore(Mob);
  const changes = listenTo(fed);
  const [table] = fed.store.tables;
  const few = range(10).map((i) => 2 ** 26 - 1 - 5000 * (9 - i));
  const before = process.memoryUsage().arrayBuffers;
  fed.apply([...mobs(range(5000), 1n), ...mobs(few, 2n)], { view: [1n, 2n] });
  assert.ok(process.memoryUsage().arrayBuffers - before < 16 << 20);
  fed.contents.announce();
  changes.length = 0;
  const [read, digest] = [fed.collection.get(few[1]), fed.store.digest()];

  // The rows move between two frames that listeners hear of together.
  fed.apply(update(few[0], [1, 0]), { view: [2n] });
  fed.apply(update(few[0], [2, 0]));
  assert.ok(table.memory.bytes.length <= 4 * few.length * table.stride);
  fed.contents.announce();
  assert.deepEqual(
    changes.map(({ kind, before, entity }) => [kind, entity.id, before.hp, entity.hp]),
    [...range(5000).map((id) => ["removed", id, 100, 100]), ["updated", few[0], 100, 2]],
  );
  assert.equal(fed.collection.get(few[1]), read);
  assert.deepEqual(
    Array.from(fed.collection, ({ id }) => id),
    few,
  );
  fed.apply([...mobs(range(5000), 1n), ...update(few[0], [100, 0])], { view: [1n, 2n] });
  assert.equal(fed.store.digest(), digest);
});

await test("a change of view visits only the entities that leave", (t) => {
  const fed = new FedStore(Mob);
  const [lazy, other] = [allPublic + 1n, allPublic + 3n];
  const groups = [mobs(range(1000, 10), 1n), mobs([1], 2n), mobs([2], 3n), mobs([3], lazy)];
  fed.apply([...groups.flat(), ...mobs([4], other)], { view: [allPublic, lazy, other] });
  const visits = t.mock.method(fed.store.tables[0], "cellAt").mock;
  const held = (view: bigint[], entered: bigint[] = []) => {
    fed.apply([], { view, entered });
    return [1, 2, 3, 4, 10].filter((id) => fed.collection.get(id));
  };
  assert.deepEqual(held([allPublic, lazy], [2n]), [2, 3, 10]);
  assert.deepEqual(held([1n, lazy]), [3, 10]);
  assert.equal(visits.callCount(), 3);
  assert.deepEqual(held([allPublic, lazy], [allPublic]), [3]);
});
