// Stands in for a broker, to hand one mirror the steps of a vector.
import assert from "node:assert/strict";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { Builder, ByteBuffer } from "flatbuffers";
import { WebSocketServer } from "ws";
import type { WebSocket } from "ws";
import {
  BeatT,
  DifferenceT,
  Envelope,
  EnvelopeT,
  GreetingKind,
  GreetingT,
  NoteBody,
  NoteT,
  OutcomeT,
  PieceT,
  RequestKind,
  ServingT,
  SubscribeT,
} from "../../src/generated/wire.js";
import type { RequestT } from "../../src/generated/wire.js";
import { readEnvelope } from "../../src/link/envelope-codec.js";
import { DifferenceReader } from "../../src/link/note-differences.js";
import { eventually } from "./programs.js";
import type { Scope } from "./programs.js";
import type { Step } from "./vectors.js";

export class ScriptedBroker {
  /** The client's token in each Subscribe, in hex. */
  readonly tokens: string[] = [];
  /** Of the protocol. With any but the client's, it refuses the client. */
  version = 2;
  readonly #received: EnvelopeT[] = [];
  #differences = new DifferenceReader();
  #lastRead = 0n;
  #notesSeen = 0n;
  #socket: WebSocket | undefined;
  #channel = 0;
  #sent = 0n;
  #seen = 0n;
  #notes = 0n;
  #request: RequestT | undefined;

  /** Returns its address. */
  async start(scope: Scope): Promise<string> {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    scope.after(() => {
      server.close();
    });
    server.on("connection", (socket) => {
      this.#differences = new DifferenceReader();
      this.#socket = socket.on("message", (data: Buffer, binary) => {
        if (binary) this.#receive(readEnvelope(data.subarray(8), 0));
      });
    });
    await once(server, "listening");
    return `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  /** Returns once the client has read the step. */
  async play(step: Step): Promise<void> {
    await eventually("a subscription", () => this.#channel);
    const [epoch, commit, digest] = [step.epoch, step.commit, step.digest].map(BigInt);
    const frame = Buffer.from(step.frame ?? "", "base64");
    if (step.in === "epoch") {
      const notes = [
        new NoteT(NoteBody.Serving, new ServingT(this.#channel, epoch, true, commit, true)),
      ];
      this.#send({ notes, notesFrom: this.#notes++ });
    } else if (step.in === "beat") {
      this.#send({ beats: [new BeatT(BigInt(this.#channel), epoch, commit, digest, commit)] });
    } else if (step.in === "live") {
      this.#send({ piece: new PieceT(commit, this.#channel, 0, 0, frame.length) }, frame);
    } else {
      assert.equal(this.#request && RequestKind[this.#request.kind], step.to);
      this.#send(
        { piece: new PieceT(0n, this.#channel, this.#request?.id, 0, frame.length) },
        frame,
      );
    }
    await this.#probe();
  }

  /** Sends a recorded message as part of this session. */
  deliver(recorded: Buffer, bytes: Buffer): void {
    const { notes, beats, piece, hash, more, probe } = Envelope.getRootAsEnvelope(
      new ByteBuffer(recorded),
    ).unpack();
    if (piece?.request) piece.request = this.#request?.id ?? 0;
    this.#send({ notes, notesFrom: this.#notes, beats, piece, hash, more, probe }, bytes);
    this.#notes += BigInt(notes.length);
  }

  /** Returns once the client has subscribed and read all that was sent, with what it has sent. */
  async takeReceived(): Promise<EnvelopeT[]> {
    await eventually("a subscription", () => this.#channel);
    await this.#probe();
    return this.#received.splice(0);
  }

  /** Pauses the subscription, as for a client id of another user's. Returns once that is read. */
  async refuseClient(): Promise<void> {
    await eventually("a subscription", () => this.#channel);
    const message = "this client id belongs to another user";
    const outcome = Object.assign(new OutcomeT(this.#channel), { code: 6, message, paused: true });
    this.#send({ notes: [new NoteT(NoteBody.Outcome, outcome)], notesFrom: this.#notes++ });
    await this.#probe();
  }

  async #probe(): Promise<void> {
    this.#send({ probe: true });
    await eventually("the answer to a probe", () => this.#seen === this.#sent);
  }

  #receive(envelope: EnvelopeT): void {
    envelope.notes = envelope.notes.map((note) =>
      note.body instanceof DifferenceT ? this.#differences.read(note.body) : note,
    );
    const { greeting, notes, requests, received } = envelope;
    this.#received.push(envelope);
    this.#lastRead = envelope.sent;
    if (greeting) {
      const answer = new GreetingT(GreetingKind.Welcome, greeting.nonce, greeting.heartbeatUs);
      if (envelope.version !== this.version)
        Object.assign(answer, { kind: GreetingKind.Reset, code: 9, error: "another version" });
      this.#send({ greeting: answer });
    }
    const first = notes.at(0)?.body;
    if (first && "channel" in first) this.#channel ||= first.channel;
    this.#notesSeen += BigInt(notes.length);
    for (const { body } of notes)
      if (body instanceof SubscribeT) this.tokens.push(Buffer.from(body.token).toString("hex"));
    this.#request = requests.at(-1) ?? this.#request;
    this.#seen = received;
  }

  #send(members: Partial<EnvelopeT>, piece: Buffer = Buffer.alloc(0)): void {
    if (!members.greeting) this.#sent++;
    const builder = new Builder();
    builder.finish(
      Object.assign(
        new EnvelopeT(this.version, 7n, this.#sent),
        { notesSeen: this.#notesSeen, received: this.#lastRead },
        members,
      ).pack(builder),
    );
    const envelope = builder.asUint8Array();
    const head = Buffer.alloc(8 + Math.ceil(envelope.length / 8) * 8);
    head.writeUint32LE(envelope.length);
    head.set(envelope, 8);
    this.#socket?.send(Buffer.concat([head, piece]));
  }
}
