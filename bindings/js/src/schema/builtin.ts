// The types of schemas/builtin.fbs, which a client needs before it has seen a topic.
import { noBytes } from "../bytes.js";
import { makeComposite, makeField, makeType } from "./descriptor.js";
import type { EntityType, Key } from "./entity-type.js";
import { Kind } from "./type.js";
import type { Field } from "./type.js";

export const builtinPrefix = "mirrorbus.builtin.";

type Spec = [Kind, Partial<Field>?];
const ulong: Spec = [Kind.Uint64];
const maybeUlong: Spec = [Kind.Uint64, { optional: true }];
const bytes: Spec = [Kind.Uint8, { vector: true }];
const string: Spec = [Kind.String];

function builtin<T, K extends Key>(
  name: string,
  specs: Record<keyof T, Spec>,
  key = 0,
): EntityType<T, K> {
  const fields = Object.entries<Spec>(specs).map(([field, [kind, rest]], id) =>
    makeField(field, id, kind, rest),
  );
  const type = makeType([makeComposite(builtinPrefix + name, Kind.Table, fields)], key, noBytes);
  return { name: type.name, type };
}

export const Lobby = builtin<{ client: bigint; player: bigint | null; connected: boolean }, bigint>(
  "Lobby",
  {
    client: ulong,
    player: maybeUlong,
    connected: [Kind.Bool],
  },
);

export interface ClientRecord {
  client: bigint;
  opener: bigint;
  log: bigint;
  taken: bigint;
  view: BigUint64Array | null;
  outcomes: Uint8Array | null;
  user: string | null;
  left: bigint;
  gap: number;
  clock: bigint;
}
export const ClientRecord = builtin<ClientRecord, bigint>("ClientRecord", {
  client: ulong,
  opener: ulong,
  log: ulong,
  taken: ulong,
  view: [Kind.Uint64, { vector: true }],
  outcomes: bytes,
  user: string,
  left: [Kind.Int64],
  gap: [Kind.Uint32],
  clock: [Kind.Int64],
});

export const MapInfo = builtin<{ name: string; size: bigint }, string>("MapInfo", {
  name: string,
  size: ulong,
});

export interface MapEntry {
  path: string;
  kind: number;
  integer: bigint;
  real: number;
  text: string | null;
  bytes: Uint8Array | null;
  writer: bigint | null;
  serial: bigint;
}
export const MapEntry = builtin<MapEntry, string>("MapEntry", {
  path: string,
  kind: [Kind.Uint8],
  integer: [Kind.Int64],
  real: [Kind.Double],
  text: string,
  bytes,
  writer: maybeUlong,
  serial: ulong,
});

export interface MapBlob {
  path: string;
  value: Uint8Array | null;
}
export const MapBlob = builtin<MapBlob, string>("MapBlob", { path: string, value: bytes });

export const MapRemoval = builtin<{ hash: bigint; writer: bigint | null; serial: bigint }, bigint>(
  "MapRemoval",
  {
    hash: ulong,
    writer: maybeUlong,
    serial: ulong,
  },
);

export interface MapWrite {
  path: string;
  value: Uint8Array | null;
  expected: Uint8Array | null;
  cell: bigint | null;
  lazy: boolean;
}
export const MapWrite = builtin<MapWrite, never>(
  "MapWrite",
  { path: string, value: bytes, expected: bytes, cell: maybeUlong, lazy: [Kind.Bool] },
  -1,
);
