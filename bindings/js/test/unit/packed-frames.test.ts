// The packed groups of a frame: their codes, their low bits, and those that are malformed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BitReader } from "../../src/base/bits.js";
import { applyBlocks, checkBlocks } from "../../src/state/blocks.js";
import { idOf } from "../../src/state/entity-identity.js";
import { Chunk } from "../generated/chunks_mirrorbus.js";
import { Mob } from "../generated/old_mirrorbus.js";
import { Body, FedStore, littleEndian, seededRandom, shape, whole } from "../support/frames.js";

const mobs = (slots: number[], order?: number) =>
  whole(
    slots,
    [...slots.flatMap((slot) => littleEndian(slot, 4)), ...slots.flatMap(() => [100, 0])],
    0n,
    order,
  );

await test("low bits give the number meant, at every size and width, and round the ends", () => {
  const random = seededRandom(1);
  const randomBits = (width: number) =>
    BigInt.asUintN(
      width,
      [0, 0, 0, 0].reduce((all) => (all << 16n) | BigInt(random(65536)), 0n),
    );
  const places = Array.from({ length: 40 }, (_, i) => (i === 7 ? -1 : i));
  for (let size = 1; size <= 8; size++) {
    const bits = 8 * size;
    const edges = [0n, -1n, 2n ** 31n, 2n ** 32n - 1n, 2n ** 32n];
    for (let width = 2; width <= bits; width++) {
      for (const isWhole of [false, true]) {
        const half = 1n << BigInt(width - 1);
        const held = places.map((_, i) => BigInt.asUintN(bits, edges.at(i % 8) ?? randomBits(64)));
        const meant = held.map((number, i) => {
          const move = [-half, half - 1n, -1n].at(i % 7) ?? randomBits(width) - half;
          return isWhole ? randomBits(width) : BigInt.asUintN(bits, number + move);
        });
        const body = new Body([0], 0);
        meant.forEach((number, i) => {
          if (i % 32 === 0) body.bits(width - 1, [3, 4, 5, 5].at(size - 1) ?? 6);
          body.bits(number, width);
        });
        const rowsOf = (numbers: bigint[]) =>
          Uint8Array.from(numbers.flatMap((number) => [7, ...littleEndian(number, size), 7]));
        const rows = rowsOf(held);
        // The body's first byte has its start and its slot.
        const reader = new BitReader(Uint8Array.from(body.finish()), 1);
        const blocks = checkBlocks(reader, places.length, [{ offset: 1, size }], isWhole);
        assert.equal(reader.finish(), body.finish().length);
        applyBlocks(blocks, places, new DataView(rows.buffer), size + 2);
        meant[7] = held[7];
        assert.deepEqual(rows, rowsOf(meant), `${width} bits of ${size} bytes`);
      }
    }
  }
});

await test("slots and generations are read in every order of code, up to their limits", () => {
  const slots = [0, 1, 30, 1000].map((slot) => 2 ** 26 - 1001 + slot);
  for (let order = 0; order < 32; order++) {
    const fed = new FedStore(Mob);
    fed.apply(mobs(slots, order));
    assert.deepEqual(
      Array.from(fed.collection, (mob) => idOf(mob)),
      slots.map((slot) => (1n << 32n) + BigInt(slot)),
    );
  }
  const fed = new FedStore(Mob);
  const body = new Body([4, 5]).golomb(0).golomb(32);
  body.bits(0, 32).bits(2 ** 32 - 2, 32);
  fed.apply([...shape("whole"), ...body.cell().bits(0, 1).finish(), ...littleEndian(1, 12)]);
  assert.deepEqual(
    Array.from(fed.collection, (mob) => idOf(mob) >> 32n),
    [1n, 2n ** 32n - 1n],
  );
});

await test("past a gap, low bits are skipped and other groups are applied", () => {
  const fed = new FedStore(Mob);
  fed.apply(mobs([1, 2]));
  const lowBits = new Body([1, 9]).bits(3, 4).bits(101, 4).bits(0, 4).finish();
  const plain = [...new Body([2]).generation().bits(0, 1).finish(), 7, 0];
  const groups = [...shape("fields", true, 1), ...lowBits, ...shape("fields", false, 1), ...plain];
  const play = (pastGap: boolean) => ({
    stale: fed.apply(groups, { pastGap }),
    hp: Array.from(fed.collection, ({ hp }) => hp),
  });
  assert.deepEqual(play(true), { stale: 1, hp: [100, 7] });
  assert.deepEqual(play(false), { stale: 1, hp: [101, 7] });
  assert.deepEqual(play(false), { stale: 1, hp: [101, 7] });
});

await test("a malformed group refuses its whole frame, and the error names the fault", () => {
  const one = () => new Body([1]);
  const departure = (body: Body) => [...shape("destroyed"), ...body.finish()];
  const compressed = [...shape("fields", false, 1), ...one().generation().bits(1, 1).finish()];
  const faults: [number[], RegExp][] = [
    [[...shape("moved"), ...shape("moved")], /lacks its shape or its body/],
    [[17], /unknown collection/],
    [shape("moved", true), /departures is packed/],
    [shape("fields", true), /names no field/],
    [shape("fields", true, 0), /wrong field/],
    [shape("fields", true, 8), /wrong field/],
    [[...shape("fields", true, 1), ...one().finish()].slice(0, -1), /cut short/],
    [[...shape("fields", true, 1), ...one().bits(15, 4).finish()], /cut short/],
    [[...shape("moved"), 0, 0, 0, 0, 0, 1], /over 32 bits/],
    [departure(new Body([2 ** 26]).generation().cell()), /slot is impossible/],
    [departure(new Body([1, 2 ** 32 + 1], 31).generation().cell()), /slot is impossible/],
    [
      departure(
        one()
          .generation(2 ** 32)
          .cell(),
      ),
      /generation is impossible/,
    ],
    [departure(one().golomb(0).golomb(33).bits(0, 40)), /generation is impossible/],
    [departure(one().generation().bits(3, 2).bits(0, 64)), /cells are malformed/],
    [departure(one().generation().bits(2, 2).bits(0, 32)), /cells are malformed/],
    [departure(one().generation().cell().bits(1, 1)), /padding is not zero/],
    [mobs([1]).slice(0, -1), /value is cut short/],
    [[...compressed, 0x81, 0x80, 0x80, 0x80, 1, 0], /expands too far/],
    [[...compressed, 2, 4, 1, 2, 3, 4], /invalid zstd/],
  ];
  const fed = new FedStore(Mob);
  for (const [group, message] of faults)
    assert.throws(() => fed.apply([...mobs([5]), ...group]), message);
  assert.throws(() => fed.apply(mobs([5]).slice(1)), /lacks its shape/);
  assert.throws(() => new FedStore(Chunk).apply(shape("fields", true, 1)), /has no numbers/);
  assert.equal(fed.collection.size, 0);
  const tooWide = new BitReader(Uint8Array.of(24, 0, 0, 0), 0);
  assert.throws(() => checkBlocks(tooWide, 1, [{ offset: 0, size: 3 }], true), /more bits than/);
});
