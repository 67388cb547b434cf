// The vectors of tests/conformance/link: notes, pieces and packed envelopes, with no session around them.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  CloseT,
  DifferenceT,
  EnvelopeT,
  FragmentT,
  InputsT,
  NoteBody,
  ViewT,
} from "../../src/generated/wire.js";
import type { NoteT } from "../../src/generated/wire.js";
import { readEnvelope, writeEnvelope } from "../../src/link/envelope-codec.js";
import { NoteReceiver } from "../../src/link/note-receiver.js";
import { NoteSender } from "../../src/link/note-sender.js";
import type { Note } from "../../src/link/note-sender.js";
import { FrameAssembler } from "../../src/sync/frame-assembler.js";
import { vectorsIn } from "../support/vectors.js";

type LinkStep = { out: object } & (
  | {
      in: "post";
      type: "Close" | "View" | "Inputs";
      channel: number;
      size?: number;
      start?: number;
    }
  | { in: "unpack"; hex: string; piece_bytes?: number }
  | { in: "send" }
  | { in: "ack"; taken: number; seen: number }
  | { in: "receive"; envelope: string }
  | { in: "piece"; hash: number; total: number; offset: number; text: string; after_ms?: number }
);

function makeNote(type: string, channel: number, length = 0, start = 0): Note {
  if (type === "Close") return new CloseT(channel);
  if (type === "View")
    return new ViewT(
      channel,
      Array.from({ length }, (_, i) => BigInt(i)),
    );
  return Object.assign(new InputsT(channel), {
    entries: Array.from({ length }, (_, i) => (start + i) % 251),
  });
}

const sizeAndSum = (list: (number | bigint)[]) =>
  `${list.length} ${list.reduce((sum: number, each, i) => sum + (i + 1) * Number(each), 0)}`;

function summary(note: NoteT["body"]): string {
  if (note instanceof DifferenceT) return "Difference";
  if (note instanceof FragmentT) return `Fragment ${note.channel}${note.last ? " last" : ""}`;
  if (note instanceof ViewT) return `View ${note.channel} ${sizeAndSum(note.cells)}`;
  if (note instanceof InputsT) return `Inputs ${note.channel} ${sizeAndSum(note.entries)}`;
  return `Close ${(note as CloseT).channel}`;
}

function membersOf(envelope: EnvelopeT): string[] {
  const { piece, time, received, receivedAt, notesSeen, rate, narrow } = envelope;
  const members: (string | number | bigint)[][] = [
    ["link", envelope.session, envelope.sent, Number(envelope.probe)],
  ];
  if (piece) {
    const { asOf, hash, more, clock } = envelope;
    members.push(["piece", piece.number, piece.channel, piece.request, piece.offset, piece.total]);
    members.push(["frame", BigInt.asIntN(64, asOf), hash, Number(more), clock]);
  } else {
    members.push(["control", time, received, receivedAt, notesSeen, rate, Number(narrow)]);
  }
  for (const [i, { channel, epoch, commit, digest, lastFrame }] of envelope.beats.entries()) {
    const { asOf, clock } = envelope.freshness[i];
    members.push(["beat", channel, epoch, commit, digest, lastFrame, asOf, clock]);
  }
  for (const [i, { body }] of envelope.notes.entries()) {
    assert.ok(body instanceof DifferenceT);
    members.push(["difference", envelope.notesFrom + BigInt(i), sizeAndSum(body.bytes)]);
  }
  for (const { channel, epoch, commit, digest } of envelope.acks)
    members.push(["ack", channel, epoch, commit, digest]);
  return members.map((member) => member.join(" "));
}

function unpack(bytes: Buffer, pieceBytes = 0): object {
  let envelope;
  try {
    envelope = readEnvelope(bytes, pieceBytes);
  } catch {
    return { members: null };
  }
  const members = membersOf(envelope);
  if (envelope.piece || envelope.beats.length > 0) return { members };
  return { members, packs_the_same: bytes.equals(writeEnvelope(envelope)) };
}

class LinkParts {
  readonly #sender = new NoteSender();
  readonly #receiver = new NoteReceiver();
  readonly #assembler = new FrameAssembler();
  #message = 0n;
  #now = 0;

  take(step: LinkStep): object {
    switch (step.in) {
      case "post":
        this.#sender.post(
          NoteBody[step.type],
          makeNote(step.type, step.channel, step.size, step.start),
        );
        return { ready: this.#sender.ready };
      case "ack":
        this.#sender.onAck(step.taken, step.seen);
        return { ready: this.#sender.ready };
      case "send":
        return { notes: this.#send() };
      case "receive": {
        const notes = this.#receiver.receive(readEnvelope(Buffer.from(step.envelope, "base64"), 0));
        return { notes: notes.map(summary), taken: Number(this.#receiver.taken) };
      }
      case "unpack":
        return unpack(Buffer.from(step.hex.replaceAll(" ", ""), "hex"), step.piece_bytes);
      case "piece": {
        const piece = { ...step, hash: BigInt(step.hash), bytes: Buffer.from(step.text) };
        const frame = this.#assembler.add(piece, (this.#now += step.after_ms ?? 0));
        return {
          frame: frame ? Buffer.from(frame).toString() : null,
          held: this.#assembler.held.map(({ hash, size }) => [Number(hash), size]),
          abandoned: this.#assembler.abandoned,
        };
      }
    }
  }

  #send(): string[] {
    const notes: string[] = [];
    for (this.#message++; this.#sender.ready;) {
      const envelope = new EnvelopeT(0, 0n, this.#message);
      this.#sender.fill(envelope, 1280);
      const first = Number(envelope.notesFrom);
      notes.push(...envelope.notes.map(({ body }, i) => `${first + i}: ${summary(body)}`));
    }
    return notes;
  }
}

for (const [file, steps] of vectorsIn("link")) {
  await test(`the link passes ${file}`, () => {
    const parts = new LinkParts();
    for (const [i, step] of (steps as LinkStep[]).entries())
      assert.deepEqual({ line: i + 1, ...parts.take(step) }, { line: i + 1, ...step.out });
  });
}
