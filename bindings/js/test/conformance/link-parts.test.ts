// The vectors of tests/conformance/link: notes and pieces, with no session around them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ByteBuffer } from "flatbuffers";
import {
  CloseT,
  Envelope,
  EnvelopeT,
  FragmentT,
  InputsT,
  NoteBody,
  ViewT,
} from "../../src/generated/wire.js";
import { NoteReceiver } from "../../src/link/note-receiver.js";
import { NoteSender } from "../../src/link/note-sender.js";
import type { Note } from "../../src/link/note-sender.js";
import { FrameAssembler } from "../../src/sync/frame-assembler.js";
import { vectorsIn } from "../support/vectors.js";

type LinkStep = { out: object } & (
  | { in: "post"; type: "Close" | "View" | "Inputs"; channel: number; size?: number }
  | { in: "send" }
  | { in: "ack"; taken: number; seen: number }
  | { in: "receive"; envelope: string }
  | { in: "piece"; hash: number; total: number; offset: number; text: string; after_ms?: number }
);

function makeNote(type: string, channel: number, length = 0): Note {
  if (type === "Close") return new CloseT(channel);
  if (type === "View")
    return new ViewT(
      channel,
      Array.from({ length }, (_, i) => BigInt(i)),
    );
  return Object.assign(new InputsT(channel), {
    entries: Array.from({ length }, (_, i) => i % 251),
  });
}

function summary(note: Note | null): string {
  const sizeAndSum = (list: (number | bigint)[]) =>
    `${list.length} ${list.reduce((sum: number, each, i) => sum + (i + 1) * Number(each), 0)}`;
  if (note instanceof FragmentT) return `Fragment ${note.channel}${note.last ? " last" : ""}`;
  if (note instanceof ViewT) return `View ${note.channel} ${sizeAndSum(note.cells)}`;
  if (note instanceof InputsT) return `Inputs ${note.channel} ${sizeAndSum(note.entries)}`;
  return `Close ${note?.channel}`;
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
        this.#sender.post(NoteBody[step.type], makeNote(step.type, step.channel, step.size));
        return { ready: this.#sender.ready };
      case "ack":
        this.#sender.onAck(step.taken, step.seen);
        return { ready: this.#sender.ready };
      case "send":
        return { notes: this.#send() };
      case "receive": {
        const bytes = new ByteBuffer(Buffer.from(step.envelope, "base64"));
        const notes = this.#receiver.receive(Envelope.getRootAsEnvelope(bytes).unpack());
        return { notes: notes.map(summary), taken: Number(this.#receiver.taken) };
      }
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
