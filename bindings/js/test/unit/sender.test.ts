// The rules of sending that a real broker cannot be made to show on demand.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { InputsT } from "../../src/generated/wire.js";
import type { Link } from "../../src/link/link.js";
import type { ClientRecord } from "../../src/schema/builtin_mirrorbus.js";
import { InputLog } from "../../src/writes/input-log.js";
import { WriteSender } from "../../src/writes/write-sender.js";
import type { LoggedWrite } from "../../src/writes/logged-write.js";

function start(handlesLostInputs = false) {
  const store = { knowsSent: true, taken: 0n };
  const notes: InputsT[] = [];
  const link = {
    post: (_: unknown, note: InputsT) => notes.push(note),
    hasTaken: () => true,
    roundTrip: 10,
    mostPendingWrites: Infinity,
  };
  const log = new InputLog({
    handlesLostInputs,
    changed: () => undefined,
    settled: (write) => {
      sender.onSettled(write);
    },
  });
  const sender = new WriteSender(log, 1, {
    knowsSent: () => store.knowsSent,
    taken: () => store.taken,
  });
  const see = (fields: Partial<ClientRecord>, now = 0) => {
    const record = { log: 7n, taken: 0n, gap: 0, clock: 0n, ...fields } as ClientRecord;
    log.settle(record);
    sender.onRecord(record, 3n, now);
  };
  const add = (more: Partial<LoggedWrite> = {}) => {
    log.add({ name: "m", mutation: true, fields: new Uint8Array(0), ...more } as LoggedWrite);
  };
  /** The notes due at this time, which the broker takes at once. */
  const work = (now: number) => {
    for (let i = 0; i < 2; i++) sender.work(link as unknown as Link, { monotonic: now, wall: now });
    return notes.splice(0);
  };
  see({});
  return { link, log, sender, store, see, add, work };
}

/** Each entry here takes three bytes. */
const brief = (notes: InputsT[]) =>
  notes.map(({ round, first, entries }) => `round ${round}: ${entries.length / 3} from ${first}`);

await test("silence brings probes at growing intervals, and only a gap brings the entries again", () => {
  const { see, add, work } = start();
  add();
  add();
  assert.deepEqual(brief(work(0)), ["round 1: 2 from 1"]);
  const probedAt = [];
  for (let now = 0; now <= 24_000; now += 500) {
    for (const note of brief(work(now))) {
      assert.equal(note, "round 1: 0 from 3");
      probedAt.push(now);
    }
  }
  assert.deepEqual(probedAt, [1000, 3000, 7000, 15_000, 23_000]);
  see({ taken: 1n, gap: 1 });
  assert.deepEqual(brief(work(24_000)), ["round 2: 1 from 2"]);
  see({ taken: 1n, gap: 1 });
  assert.deepEqual(work(24_000), []);
});

await test("a large write goes on after the parts that the authority holds", () => {
  const { sender, see, add, work } = start();
  const part = 16_384;
  add({ fields: new Uint8Array(4 * part).map((_, i) => i / part) });
  /** Each note's first entry, and the value of its last byte. */
  const sent = () => work(0).map(({ first, entries }) => `${first}:${entries.at(-1)}`);
  assert.deepEqual(sent(), ["1:0", "2:1", "3:2", "4:3"]);
  sender.onServing();
  see({ last_part: 2n });
  assert.deepEqual(sent(), ["3:2", "4:3"]);
  see({ last_part: 0n, gap: 2 });
  assert.deepEqual(sent(), ["1:0", "2:1", "3:2", "4:3"]);
});

await test("writes that gathered while the mirror was not served go within the broker's limit", () => {
  const { link, see, add, work } = start();
  link.mostPendingWrites = 2;
  for (let i = 0; i < 3; i++) add();
  assert.deepEqual(brief(work(0)), ["round 1: 2 from 1"]);
  see({ taken: 2n });
  assert.deepEqual(brief(work(0)), ["round 1: 1 from 3"]);
});

await test("nothing is sent, and no outcome is acked, before the store knows of it", () => {
  const { store, see, add, work } = start();
  store.knowsSent = false;
  add();
  assert.deepEqual(work(0), []);
  store.knowsSent = true;
  assert.deepEqual(brief(work(0)), ["round 1: 1 from 1"]);
  see({ taken: 1n, outcomes: new Uint8Array(10) });
  assert.equal(work(1000)[0].acked, 0n);
  store.taken = 1n;
  assert.equal(work(2000)[0].acked, 1n);
});

await test("a deadline waits for a fresh reading of the authority's clock, and is never put later", () => {
  const { see, add, work } = start();
  add({ deadline: { made: { monotonic: 0, wall: 0 }, timeout: 1100 } });
  const [question] = work(0);
  assert.deepEqual([question.wantsClock, question.entries.length], [true, 0]);
  see({ clock: 5_000_000n }, 100);
  // This reading was longer on its way, so it says less.
  see({ clock: 5_001_000n }, 200);
  const [note] = work(200);
  assert.deepEqual([note.epoch, note.deadlines], [3n, [5_999_000n]]);
});

await test("a reading from before an outage, or one that comes late, does not shorten a deadline", () => {
  const { sender, see, add, work } = start();
  const questions = (now: number) => work(now).map(({ wantsClock }) => wantsClock);
  sender.onServing();
  see({ clock: 1_000_000n }, 20_000);
  add({ deadline: { made: { monotonic: 20_000, wall: 20_000 }, timeout: 2000 } });
  assert.deepEqual(questions(20_000), [true]);
  see({ clock: 21_000_000n }, 20_500);
  assert.deepEqual(questions(20_500), [true]);
  // The second answer is used, however late.
  see({ clock: 21_900_000n }, 21_000);
  assert.deepEqual(work(21_000)[0].deadlines, [22_899_000n]);
});

await test("a lost write holds later ones, unless it is latest-only or an input that is handled", () => {
  const holds = (lost: Partial<LoggedWrite>, handlesLostInputs: boolean) => {
    const { log, see, add, work } = start(handlesLostInputs);
    add(lost);
    work(0);
    see({ log: 8n });
    add();
    return work(0).length === 0 && log.position.held;
  };
  const input = { mutation: false };
  assert.deepEqual(
    [holds({}, true), holds(input, false), holds(input, true), holds({ latest: "k" }, false)],
    [true, true, false, false],
  );
});

await test("a client that closes before it has a record asks not to be remembered", () => {
  const { link, log, sender, work } = start();
  log.settle(undefined);
  sender.postLast(link as unknown as Link);
  assert.deepEqual(
    work(0).map((note) => [note.log, note.last]),
    [[0n, true]],
  );
});
