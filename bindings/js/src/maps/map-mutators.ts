// How maps lie in their collections, and the prediction of their four mutators.
import { isBytes, sameBytes, toUtf8 } from "../base/bytes.js";
import { xxh3 } from "../base/hash.js";
import { MapBlob, MapEntry, MapInfo, MapKind, MapRemoval } from "../schema/builtin_mirrorbus.js";
import type { MapWrite } from "../schema/builtin_mirrorbus.js";
import type { Init } from "../schema/entity-type.js";
import { lazyCell } from "../state/cells.js";
import { cellOf } from "../state/entity-identity.js";
import { JsonText, pack, tryUnpack, unpack, type MapValue } from "../writes/packed-value.js";
import type { Mutator, Transaction } from "../writes/transaction.js";

export const separator = "\x1f";
export const mapOf = (path: string) => path.slice(0, path.indexOf(separator));
export const keyOf = (path: string) => path.slice(path.indexOf(separator) + 1);
export const hashText = (text: string) => xxh3(toUtf8(text));
export const lazyHash = (path: string, packed: Uint8Array) =>
  BigInt.asIntN(64, xxh3(packed, hashText(path)));
export const isLazy = (entry: MapEntry | undefined) => entry?.kind === MapKind.Lazy;

/** Predicted changes come after all that the authority has made. */
export const predictedSerial = 2n ** 64n - 1n;

export function valueIn(
  entry: MapEntry | undefined,
  blob: MapBlob | undefined,
): MapValue | undefined {
  switch (entry?.kind) {
    case MapKind.Bool:
      return entry.integer !== 0n;
    case MapKind.Integer:
      return entry.integer;
    case MapKind.Double:
      return entry.real;
    case MapKind.String:
      return entry.text ?? "";
    case MapKind.Bytes:
      return entry.bytes ?? new Uint8Array(0);
    case MapKind.Json:
      return new JsonText(entry.text ?? "");
    case MapKind.Lazy:
      return tryUnpack(blob?.value);
    default:
      return undefined;
  }
}

function fieldsFor(packed: Uint8Array): Init<MapEntry> {
  const [kind] = packed;
  const value = unpack(packed);
  if (typeof value === "boolean" || typeof value === "bigint")
    return { kind, integer: BigInt(value) };
  if (typeof value === "number") return { kind, real: value };
  if (isBytes(value)) return { kind, bytes: value };
  return { kind, text: typeof value === "string" ? value : value.text };
}

/** Whether the key has this value. A lazy value that is not here equals none. */
function holds(tx: Transaction, path: string, packed: Uint8Array | null): boolean {
  const entry = tx.get(MapEntry, path);
  if (!entry || !packed) return !entry && !packed;
  const value = valueIn(entry, tx.get(MapBlob, path));
  return value !== undefined && sameBytes(pack(value), packed);
}

function noteRemoval(tx: Transaction, name: string): void {
  tx.put(MapRemoval, { hash: hashText(name), writer: tx.client, serial: predictedSerial });
}

/** Returns the map's cell. */
function resize(tx: Transaction, write: MapWrite, by: number): bigint {
  const name = mapOf(write.path ?? "");
  const info = tx.get(MapInfo, name);
  const cell = info ? cellOf(info) : (write.cell ?? 0n);
  if (cell !== (write.cell ?? cell)) throw new Error("the map is in another cell");
  const size = (info?.size ?? 0n) + BigInt(by);
  if (size <= 0n && cell === 0n) tx.remove(MapInfo, name);
  else if (by !== 0) tx.put(MapInfo, { name, size }, cell);
  return cell;
}

function set(tx: Transaction, write: MapWrite): void {
  const { value, lazy } = write;
  const path = write.path ?? "";
  const old = tx.get(MapEntry, path);
  if (holds(tx, path, value)) return;
  const cell = resize(tx, write, Number(value !== null) - Number(old !== undefined));
  tx.remove(MapBlob, path);
  if (!value) {
    tx.remove(MapEntry, path);
    noteRemoval(tx, path);
    return;
  }
  const hash = lazy ? lazyHash(path, value) : 0n;
  const fields = lazy ? { kind: MapKind.Lazy, integer: hash } : fieldsFor(value);
  tx.put(MapEntry, { ...fields, path, writer: tx.client, serial: predictedSerial }, cell);
  if (lazy) tx.put(MapBlob, { path, value }, lazyCell(hash));
}

export const mapMutators = {
  "mb.set": set,

  "mb.swap": (tx, write) => {
    if (holds(tx, write.path ?? "", write.expected)) set(tx, write);
  },

  "mb.increment": (tx, write) => {
    const entry = tx.get(MapEntry, write.path ?? "");
    const old = valueIn(entry, tx.get(MapBlob, write.path ?? ""));
    const step = tryUnpack(write.value) as bigint | number;
    if (entry && typeof old !== "bigint" && typeof old !== "number") return;
    const sum = !entry
      ? step
      : typeof old === "bigint" && typeof step === "bigint"
        ? old + step
        : Number(old) + Number(step);
    set(tx, { ...write, value: pack(sum), lazy: false });
  },

  "mb.clear": (tx, write) => {
    const entries = tx.scan(MapEntry, { prefix: write.path ?? "" });
    if (entries.length === 0) return;
    resize(tx, write, -entries.length);
    for (const { path } of entries) {
      tx.remove(MapEntry, path);
      tx.remove(MapBlob, path);
      tx.remove(MapRemoval, hashText(path));
    }
    noteRemoval(tx, mapOf(write.path ?? ""));
  },
} satisfies Record<string, Mutator<MapWrite>>;
