// Envelopes to and from bytes. docs/reference/protocol-link.md has the packed forms.
import { CheckedBuffer } from "../base/buffer.js";
import { viewOf } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import {
  AckT,
  BeatT,
  DifferenceT,
  Envelope,
  EnvelopeT,
  FreshnessT,
  NoteBody,
  NoteT,
  PieceT,
} from "../generated/wire.js";
import { pack } from "./builder.js";

export const maxNotesInEnvelope = 64;

/** The first byte has the kind in its low two bits, and flags above. */
const kinds = { table: 0, piece: 1, control: 2 };
const linkFlags = { direct: 4, probe: 8 };
const pieceFlags = { reply: 16, part: 32, more: 64 };
const controlFlags = { narrow: 16, rate: 32, beats: 64, notes: 128 };
const sessionTagBytes = 3;
const epochTagBytes = 4;

const signed = (value: bigint) => BigInt.asIntN(64, value);

/** A packed envelope has only the low bits of its session. */
export const namesSession = (named: bigint, session: bigint): boolean =>
  named === session || named === BigInt.asUintN(8 * sessionTagBytes, session);

class PackedInput {
  #at = 0;

  constructor(private readonly bytes: Uint8Array) {}

  get done(): boolean {
    return this.#at === this.bytes.length;
  }

  take(size: number): Uint8Array {
    demand(size <= this.bytes.length - this.#at, "an envelope is cut short");
    return this.bytes.subarray(this.#at, (this.#at += size));
  }

  byte(): number {
    demand(!this.done, "an envelope is cut short");
    return this.bytes[this.#at++];
  }

  /** Of up to 4 bytes. */
  tag(size: number): bigint {
    let value = 0;
    for (let i = 0; i < size; i++) value |= this.byte() << (8 * i);
    return BigInt(value >>> 0);
  }

  fixed(): bigint {
    return viewOf(this.take(8)).getBigUint64(0, true);
  }

  number(): bigint {
    // Seven bytes fit a double, which is much quicker.
    let low = 0;
    for (let scale = 1; scale < 2 ** 49; scale *= 128) {
      const byte = this.byte();
      low += (byte & 0x7f) * scale;
      if (byte < 0x80) return BigInt(low);
    }
    let high = 0;
    for (let shift = 0; ; shift += 7) {
      const byte = this.byte();
      demand(shift < 14 || byte < 2, "a number has over 64 bits");
      high |= (byte & 0x7f) << shift;
      if (byte < 0x80) return (BigInt(high) << 49n) | BigInt(low);
    }
  }

  number32(): number {
    const value = Number(this.number());
    demand(value < 2 ** 32, "a number has over 32 bits");
    return value;
  }
}

function readPiece(input: PackedInput, flags: number, bytes: number, envelope: EnvelopeT): void {
  const piece = (envelope.piece = new PieceT(0n, input.number32(), 0, 0, bytes));
  if (flags & pieceFlags.reply) {
    piece.request = input.number32();
    envelope.clock = signed(input.number());
  } else {
    piece.number = input.number();
  }
  envelope.asOf = input.number();
  envelope.more = (flags & pieceFlags.more) !== 0;
  if (flags & pieceFlags.part) {
    piece.offset = input.number32();
    piece.total = input.number32();
    envelope.hash = input.fixed();
  }
  demand(input.done, "an envelope has bytes to spare");
}

function readBeats(input: PackedInput, { time, beats, freshness }: EnvelopeT): void {
  let clock = 0n;
  for (let count = input.number32(); count > 0; count--) {
    beats.push(
      new BeatT(input.number(), input.fixed(), input.number(), input.fixed(), input.number()),
    );
    const asOf = signed(time - input.number());
    const step = input.number();
    clock = signed(clock + ((step >> 1n) ^ -(step & 1n)));
    freshness.push(new FreshnessT(asOf, clock));
  }
}

function readControl(input: PackedInput, flags: number, envelope: EnvelopeT): void {
  envelope.narrow = (flags & controlFlags.narrow) !== 0;
  envelope.time = signed(input.number());
  envelope.received = input.number();
  envelope.receivedAt = signed(envelope.time - input.number());
  envelope.notesSeen = input.number();
  if (flags & controlFlags.rate) envelope.rate = input.number32();
  if (flags & controlFlags.beats) readBeats(input, envelope);
  if (flags & controlFlags.notes) {
    envelope.notesFrom = input.number();
    const count = input.number32();
    demand(count <= maxNotesInEnvelope, "an envelope has too many notes");
    while (envelope.notes.length < count) {
      const difference = new DifferenceT([...input.take(input.number32())]);
      envelope.notes.push(new NoteT(NoteBody.Difference, difference));
    }
  }
  while (!input.done) {
    envelope.acks.push(
      new AckT(input.number(), input.tag(epochTagBytes), input.number(), input.fixed()),
    );
  }
}

/** Throws unless the bytes are an envelope of a broker's session. */
export function readEnvelope(bytes: Uint8Array, pieceBytes: number): EnvelopeT {
  const input = new PackedInput(bytes);
  const flags = input.byte();
  const kind = flags & 3;
  if (kind === kinds.table) return Envelope.getRootAsEnvelope(new CheckedBuffer(bytes)).unpack();
  demand(kind <= kinds.control && !(flags & linkFlags.direct), "an envelope of the direct wiring");
  const envelope = new EnvelopeT(0, input.tag(sessionTagBytes), input.number());
  envelope.probe = (flags & linkFlags.probe) !== 0;
  if (kind === kinds.piece) readPiece(input, flags, pieceBytes, envelope);
  else readControl(input, flags, envelope);
  return envelope;
}

class PackedOutput {
  readonly bytes: number[] = [];

  fixed(value: bigint, size: number): this {
    for (let i = 0; i < size; i++, value >>= 8n) this.bytes.push(Number(value & 0xffn));
    return this;
  }

  number(value: bigint | number): this {
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest >= 0x80n; rest >>= 7n) this.bytes.push(Number(rest & 0x7fn) | 0x80);
    this.bytes.push(Number(rest));
    return this;
  }
}

function packControl(control: EnvelopeT, differences: DifferenceT[]): Uint8Array {
  const out = new PackedOutput();
  out.bytes.push(
    kinds.control |
      (control.probe ? linkFlags.probe : 0) |
      (control.narrow ? controlFlags.narrow : 0) |
      (control.rate ? controlFlags.rate : 0) |
      (differences.length > 0 ? controlFlags.notes : 0),
  );
  out.fixed(control.session, sessionTagBytes).number(control.sent).number(control.time);
  out.number(control.received).number(control.time - control.receivedAt);
  out.number(control.notesSeen);
  if (control.rate) out.number(control.rate);
  if (differences.length > 0) out.number(control.notesFrom).number(differences.length);
  for (const { bytes } of differences) out.number(bytes.length).bytes.push(...bytes);
  for (const { channel, epoch, commit, digest } of control.acks)
    out.number(channel).fixed(epoch, epochTagBytes).number(commit).fixed(digest, 8);
  return Uint8Array.from(out.bytes);
}

/** Packs it if it has only acks and differences. The bytes are valid until the next call. */
export function writeEnvelope(envelope: EnvelopeT): Uint8Array {
  const { greeting, piece, requests, beats, notes } = envelope;
  const differences = notes.map(({ body }) => body).filter((body) => body instanceof DifferenceT);
  const others = requests.length + beats.length + notes.length - differences.length;
  return greeting || piece || others > 0 ? pack(envelope) : packControl(envelope, differences);
}
