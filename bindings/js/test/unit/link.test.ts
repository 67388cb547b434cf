// The order and form of notes, when acks go, and the frames that are kept in part.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  CloseT,
  EnvelopeT,
  InputsT,
  NoteBody,
  SubscribeT,
  ViewT,
} from "../../src/generated/wire.js";
import { readEnvelope, writeEnvelope } from "../../src/link/envelope-codec.js";
import { Link } from "../../src/link/link.js";
import { LinkStats } from "../../src/link/link-stats.js";
import { NoteReceiver } from "../../src/link/note-receiver.js";
import { NoteSender } from "../../src/link/note-sender.js";
import { FrameAssembler } from "../../src/sync/frame-assembler.js";

/** Each note's type and channel. A run of one channel's fragments is listed once. */
function drain(sender: NoteSender): string[] {
  const names: string[] = [];
  while (sender.ready) {
    const envelope = new EnvelopeT();
    sender.fill(envelope, 1280);
    for (const { bodyType, body } of envelope.notes)
      names.push(NoteBody[bodyType] + (body && "channel" in body ? ` ${body.channel}` : ""));
  }
  return names.filter((name, i) => name !== names[i - 1]);
}

await test("a Close that waits behind a large write holds up no other channel", () => {
  const sender = new NoteSender();
  sender.post(NoteBody.Inputs, Object.assign(new InputsT(1), { entries: new Uint8Array(9000) }));
  sender.post(NoteBody.Close, new CloseT(1));
  sender.post(NoteBody.Subscribe, new SubscribeT(2, "t"));
  assert.deepEqual(drain(sender), ["Subscribe 2", "Fragment 1", "Close 1"]);
});

await test("a small input goes ahead of large ones, which keep half of the link", () => {
  const sender = new NoteSender();
  const post = (channel: number, bytes: number) =>
    sender.post(
      NoteBody.Inputs,
      Object.assign(new InputsT(channel), { entries: new Uint8Array(bytes) }),
    );
  post(1, 2000);
  post(2, 2000);
  for (let i = 0; i < 4; i++) post(3, 400);
  assert.deepEqual(drain(sender).slice(0, 4), [
    "Difference",
    "Fragment 1",
    "Difference",
    "Fragment 2",
  ]);
});

await test("other notes keep their order across channels", () => {
  const sender = new NoteSender();
  sender.post(NoteBody.View, new ViewT(1, new Array<bigint>(1000).fill(1n)));
  sender.post(NoteBody.Close, new CloseT(1));
  sender.post(NoteBody.Subscribe, new SubscribeT(2, "t"));
  assert.deepEqual(drain(sender), ["Fragment 1", "Close 1", "Subscribe 2"]);
});

await test("steady inputs arrive exactly, cost what has changed, and carry the acks", () => {
  const sent: Uint8Array[] = [];
  const link = new Link(
    {
      session: 2n ** 60n + 5n,
      heartbeat: 60_000,
      greetingTime: 1,
      mostPendingWrites: Infinity,
      stats: new LinkStats(),
      send: (envelope) => sent.push(writeEnvelope(envelope).slice()),
      hasBacklog: () => false,
    },
    0,
  );
  const posted: number[][] = [];
  let due = 0;
  for (let tick = 1; tick <= 10; tick++) {
    const entries = Array.from({ length: 120 }, (_, i) => (i % 3 === 0 ? tick + i : i));
    posted.push(entries);
    link.post(NoteBody.Inputs, Object.assign(new InputsT(1), { first: BigInt(tick), entries }));
    link.flush([], 33 * tick);
    link.ack(1, { epoch: 9n, commit: BigInt(tick), digest: 3n });
    due = link.flush([], 33 * tick + 16);
  }
  assert.equal(sent.length, 11, "only the first ack goes alone");
  assert(sent[10].length <= 100, `${sent[10].length} bytes`);
  assert(due <= 330 + 60);
  link.flush([], due);

  const envelopes = sent.map((bytes) => readEnvelope(bytes, 0));
  const receiver = new NoteReceiver();
  assert.deepEqual(
    envelopes.flatMap((each) => receiver.receive(each)).map((note) => (note as InputsT).entries),
    posted,
  );
  assert.deepEqual(
    envelopes.flatMap(({ acks }) => acks.map(({ commit }) => Number(commit))),
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
  );
});

await test("unfinished frames are counted when there are too many, or they grow old", () => {
  const assembler = new FrameAssembler();
  const add = (hash: bigint, offset: number, now: number) =>
    assembler.add({ hash, offset, total: 2, bytes: Uint8Array.of(offset) }, now);
  for (const hash of [1n, 2n, 3n, 4n, 5n]) add(hash, 0, 0);
  assert.deepEqual([add(2n, 1, 0), assembler.abandoned], [Uint8Array.of(0, 1), 1]);
  add(6n, 0, 61_000);
  assert.deepEqual([assembler.held.length, assembler.abandoned], [1, 4]);
});
