// A vector of 1 MB, of which ten elements change in a tick.
import assert from "node:assert/strict";
import type { Change } from "../src/client/collection.js";
import { seededRandom } from "../test/support/frames.js";
import { medians, record, timed } from "./recording.js";

const elements = 1 << 18;
const edits = 10;
const ticks = 50;

interface Chunk {
  id: number;
  blocks: Uint32Array;
}

const random = seededRandom(1);
const model = Array.from({ length: elements }, () => random(10));
const first = Uint32Array.from(model);
const replay = await record("tests/conformance/scripts/chunks.fbs", async (commit) => {
  for (let tick = 0; tick <= ticks; tick++) {
    for (let i = 0; tick > 0 && i < edits; i++) model[random(elements)]++;
    await commit([{ put: { id: 1, blocks: model } }]);
  }
});
const last = Uint32Array.from(model);

function measure(listener?: (change: Change<Chunk>) => void): number {
  const { mirror, play } = replay();
  const chunks = mirror.collection<Chunk, number>("vectors.Chunk");
  if (listener) chunks.onChange(listener);
  const time = timed(ticks, play);
  assert.deepEqual([mirror.state, chunks.get(1)?.blocks], ["verified", last]);
  return time;
}

/** The listener keeps a copy of its own up to date. */
function measureReading(): number {
  const copy = first.slice();
  const time = measure((change) => {
    const { blocks } = change.entity;
    for (const { first, count } of change.changedRanges("blocks"))
      copy.set(blocks.subarray(first, first + count), first);
  });
  assert.deepEqual(copy, last);
  return time;
}

const [apply, applyAndRead] = medians(measure, measureReading);
console.log(
  JSON.stringify({
    vector_apply_us: Math.round(apply),
    vector_apply_and_read_us: Math.round(applyAndRead),
  }),
);
