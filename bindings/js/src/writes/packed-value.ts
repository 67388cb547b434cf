// The values of shared maps and of mutations' results.
import { copyOf, fromUtf8, isBytes, toUtf8, viewOf, Writer } from "../base/bytes.js";
import { demand, invalid } from "../base/errors.js";
import { MapKind } from "../schema/builtin_mirrorbus.js";

/** JSON as text, which is how it travels and compares. */
export class JsonText {
  constructor(readonly text: string) {}

  static of(value: unknown): JsonText {
    return new JsonText(JSON.stringify(value));
  }

  parse(): unknown {
    return JSON.parse(this.text);
  }
}

/** A `bigint` is a signed 64-bit integer, and a `number` is always a double. */
export type MapValue = boolean | bigint | number | string | Uint8Array | JsonText;

const tagged = (kind: number, contents: ArrayLike<number>) =>
  new Writer().add([kind]).add(contents).finish();

/** @internal */
export function pack(value: MapValue): Uint8Array {
  if (typeof value === "boolean") return tagged(MapKind.Bool, [Number(value)]);
  if (typeof value === "string") return tagged(MapKind.String, toUtf8(value));
  if (isBytes(value)) return tagged(MapKind.Bytes, value);
  if (value instanceof JsonText) {
    try {
      value.parse();
    } catch (error) {
      throw invalid(`that is not JSON: ${String(error)}`);
    }
    return tagged(MapKind.Json, toUtf8(value.text));
  }
  const bytes = new Uint8Array(8);
  if (typeof value === "number") {
    viewOf(bytes).setFloat64(0, value, true);
    return tagged(MapKind.Double, bytes);
  }
  if (typeof value !== "bigint")
    throw invalid("a value is a boolean, bigint, number, string, Uint8Array or JsonText");
  if (BigInt.asIntN(64, value) !== value) throw invalid(`${value} is not a signed 64-bit integer`);
  viewOf(bytes).setBigInt64(0, value, true);
  return tagged(MapKind.Integer, bytes);
}

/** @internal */
export function unpack(packed: Uint8Array): MapValue {
  const [kind] = packed;
  const contents = packed.subarray(1);
  if (kind === MapKind.String) return fromUtf8(contents);
  if (kind === MapKind.Json) return new JsonText(fromUtf8(contents));
  if (kind === MapKind.Bytes) return copyOf(contents);
  demand(
    kind <= MapKind.Double && contents.length === (kind === MapKind.Bool ? 1 : 8),
    "a packed value is malformed",
  );
  if (kind === MapKind.Bool) return contents[0] !== 0;
  return kind === MapKind.Integer
    ? viewOf(contents).getBigInt64(0, true)
    : viewOf(contents).getFloat64(0, true);
}

/** A malformed value reads as none. @internal */
export function tryUnpack(packed: Uint8Array | null | undefined): MapValue | undefined {
  try {
    return packed ? unpack(packed) : undefined;
  } catch {
    return undefined;
  }
}
