import { Reader } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { forwardFromProxies, Handle } from "../base/handle.js";
import type { EntityType } from "../schema/entity-type.js";
import type { Type } from "../schema/type.js";
import { Row } from "../state/row.js";
import { shapeHashOf } from "./arguments.js";
import type { LoggedWrite } from "./logged-write.js";

function readParts(fields: Uint8Array): Map<number, { shape: number; value: Uint8Array | null }> {
  const parts = new Map<number, { shape: number; value: Uint8Array | null }>();
  for (const reader = new Reader(fields); !reader.done;) {
    const [id, shape, tag] = [reader.varint(), reader.varint(), reader.varint()];
    parts.set(id, { shape, value: tag === 0 ? null : reader.take(tag >>> 1) });
  }
  return parts;
}

/** Reads them as the authority will: rounded, and with defaults. @internal */
export function decodeArguments(type: Type, fields: Uint8Array): object {
  const parts = readParts(fields);
  const stored = type.fields.map((field) => {
    const part = parts.get(field.id);
    if (part && part.shape !== shapeHashOf(field))
      throw invalid(`${type.name}.${field.name} was of another type`);
    return part ? part.value : field.fallback;
  });
  return Row.predicted(type, stored, 0n, 0n).value(type);
}

/** An input or a mutation, as it was when the application asked or was told. */
export class PendingWrite extends Handle {
  static {
    forwardFromProxies(this, "PendingWrite");
  }

  /** From 1 in each mirror. Those that an earlier run left in the local store are negative. */
  readonly number: number;
  /** The mutator's name, or the input's type's. */
  readonly name: string;
  readonly mutation: boolean;
  /** Whether it may have reached the authority. */
  readonly sent: boolean;
  readonly #fields: Uint8Array;

  /** @internal */
  constructor({ number, name, mutation, sent, fields }: LoggedWrite) {
    super();
    this.number = number;
    this.name = name;
    this.mutation = mutation;
    this.sent = sent;
    this.#fields = fields;
  }

  /** Its arguments, given the type that it was made with. */
  read<T>(type: EntityType<T>): T {
    return decodeArguments(type.type, this.#fields) as T;
  }
}
