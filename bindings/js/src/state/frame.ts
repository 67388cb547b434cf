// Reads a frame, and checks all of it before any is applied.
import { CheckedBuffer, listOf } from "../base/buffer.js";
import { noBytes, Reader } from "../base/bytes.js";
import { demand } from "../base/errors.js";
import { Frame as FrameTable, FrameKind } from "../generated/wire.js";
import { readDescriptor } from "../schema/descriptor.js";
import type { Type } from "../schema/type.js";
import { maxSlots, readGroups, type Group } from "./groups.js";
import { maxTiers } from "./tiers.js";

export { FrameKind };

export interface SlotRange {
  collection: number;
  first: number;
  end: number;
}
export interface Origin {
  types: Type[];
  slots: number[];
  /** What applications see added to each collection's generations. */
  salts: number[];
  assignsViews?: boolean;
}

export interface Frame {
  kind: FrameKind;
  epoch: bigint;
  base: bigint;
  commit: bigint;
  digest: bigint;
  time: bigint;
  tick: bigint;
  /** Not 0 in a view. */
  published: bigint;
  size: number;
  origin: Origin | undefined;
  ranges: SlotRange[];
  rangeDigests: { span: number; digests: bigint[] }[];
  view: Set<bigint> | undefined;
  /** With `view`: the tier of each of its cells, if it has tiers, and how many those are. */
  tiers: Map<bigint, number>;
  tierCount: number;
  /** The first tier that it leaves as it is, and out of its digest; or 0 for none. */
  trailingFrom: number;
  entered: Set<bigint>;
  groups: Group[];
}

function readOrigin(root: FrameTable): Origin | undefined {
  const origin = root.origin();
  if (!origin) return undefined;
  demand(origin.collectionsLength() <= 1024, "a topic has too many types");
  const collections = listOf(origin.collectionsLength(), (i) => origin.collections(i));
  const types = collections.map((collection) =>
    readDescriptor(collection.descriptorArray() ?? noBytes),
  );
  const slots = collections.map((collection) => collection.slots());
  demand(
    slots.every((count) => count <= maxSlots),
    "a collection has too many slots",
  );
  const salts = collections.map((collection) => (origin.idSalt() + collection.idOffset()) >>> 0);
  return { types, slots, salts, assignsViews: origin.assignsViews() };
}

/** `typesOf` gives an epoch's types. If it has none, and the frame neither, groups are not read. */
export function readFrame(
  bytes: Uint8Array,
  typesOf: (epoch: bigint) => readonly Type[] | undefined,
): Frame {
  const root = FrameTable.getRootAsFrame(new CheckedBuffer(bytes));
  const kind = root.kind();
  const head = root.head();
  const packed = root.packedArray();
  demand(head && packed, "a frame has no head, or is not of protocol version 2");
  const [epoch, commit] = [head.epoch(), head.commit()];
  const reader = new Reader(packed);
  const span = reader.wideVarint();
  const tick = reader.wideVarint();
  reader.wideVarint(); // The generation ceiling is for a publisher that takes over.
  const published = reader.wideVarint();
  reader.wideVarint(); // The work is for brokers.
  const origin = readOrigin(root);
  const types = origin?.types ?? typesOf(epoch);
  demand(
    kind <= FrameKind.Mark && (kind === FrameKind.Baseline) === (origin !== undefined),
    "a frame is of an unknown kind",
  );
  demand(commit !== 0n && commit >= span, "a frame's commit is impossible");

  const ranges = listOf(root.rangesLength(), (i) => root.ranges(i)).map((range) => ({
    collection: range.collection(),
    first: range.first(),
    end: range.end(),
  }));
  demand(kind !== FrameKind.Delta || ranges.length === 0, "a delta has ranges");
  demand(
    ranges.every((r) => r.first <= r.end && (!types || r.collection < types.length)),
    "a range is impossible",
  );
  const rangeDigests = listOf(root.rangeDigestsLength(), (i) => root.rangeDigests(i)).map(
    (table) => {
      const span = table.span();
      demand(span >= 64 && (span & (span - 1)) === 0, "a span is impossible");
      return { span, digests: listOf(table.digestsLength(), (i) => table.digests(i)) };
    },
  );

  demand(Math.max(root.viewLength(), root.enteredLength()) <= 16386, "a view has too many cells");
  const view = hasView(root) ? listOf(root.viewLength(), (i) => root.view(i)) : undefined;
  const [tierCount, trailingFrom] = [root.tierCount(), root.trailingFrom()];
  demand(
    tierCount <= maxTiers && root.tiersLength() === (tierCount > 0 ? root.viewLength() : 0),
    "a view's tiers are malformed",
  );
  const tiers = listOf(root.tiersLength(), (i) => root.tiers(i));
  demand(
    tiers.every((tier) => tier < tierCount),
    "a view's tiers are malformed",
  );
  demand(
    trailingFrom === 0 ||
      (trailingFrom < maxTiers && kind === FrameKind.Delta && published !== 0n && !view),
    "tiers trail in a frame that must bring them all",
  );
  return {
    kind,
    origin,
    ranges,
    rangeDigests,
    epoch,
    base: kind === FrameKind.Delta ? commit - span : 0n,
    commit,
    digest: head.digest(),
    time: head.time(),
    tick,
    published,
    size: bytes.length,
    view: view && new Set(view),
    tiers: new Map(tiers.map((tier, i) => [view?.[i] ?? 0n, tier])),
    tierCount: Math.max(tierCount, 1),
    trailingFrom,
    entered: new Set(listOf(root.enteredLength(), (i) => root.entered(i))),
    groups: types ? readGroups(reader, types) : [],
  };
}

// An empty view is not an absent one, and the generated code cannot tell them apart.
function hasView(root: FrameTable): boolean {
  const viewField = 7;
  return root.bb?.__offset(root.bb_pos, 4 + 2 * viewField) !== 0;
}
