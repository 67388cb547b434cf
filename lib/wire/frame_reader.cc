// Checks frames from the network. Nothing here changes a store.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/wire/columns.h"
#include "lib/wire/compression.h"
#include "lib/wire/frame.h"
#include "schemas/status_macros.h"
#include "wire_generated.h"

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::GroupKind;
using state::Store;
using state::Table;

// The key index is sized from a baseline's own count only up to this; beyond, it grows as it fills.
constexpr size_t kMaxReservedEntities = size_t{4} << 20;
constexpr size_t kBytesPerReservedEntity = 64;  // A small row.
// zstd needs four bytes for each block of 128 KiB.
constexpr size_t kMostCompression = 32768;

template <class... Parts>
absl::Status Bad(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("bad frame: ", parts...));
}

template <class T>
std::span<const T> Span(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? std::span<const T>() : std::span(vector->data(), vector->size());
}

// The verifier checks the alignment of a vector's length, not of its elements.
bool Aligned(std::span<const uint64_t> values) {
  return reinterpret_cast<uintptr_t>(values.data()) % alignof(uint64_t) == 0;
}

const fb::Frame& Root(const Frame& frame) { return *fb::GetFrame(frame.body.bytes.data()); }

[[gnu::flatten]] absl::Status ReadIds(Bytes packed, ChangeSet& changes) {
  ChangeSet::Group& group = changes.groups.back();
  changes.ids.resize(group.first_id + packed.size() / 2);
  state::Id* const first = changes.ids.data() + group.first_id;
  state::Id* out = first;
  const uint32_t least_gap = IsDeparture(group.kind) ? 0 : 1;
  Cursor cursor(packed);
  uint64_t slot = 0;
  while (!cursor.done()) {
    if (uint64_t bytes = 0; cursor.EightSmall(bytes)) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i, bytes >>= 16) {
        slot += bytes & 0xff;
        *out++ = {static_cast<uint32_t>(slot), static_cast<uint8_t>(bytes >> 8)};
      }
      continue;
    }
    const uint32_t gap = cursor.Varint();
    const uint32_t generation = cursor.Varint();
    if (generation == 0 || (gap < least_gap && out != first)) return Bad("malformed ids");
    slot += gap;
    *out++ = {static_cast<uint32_t>(slot), generation};
  }
  if (slot >= state::kMaxSlots) return Bad("slot ", slot, " is over the limit");
  const uint32_t count = group.id_count = out - first;
  changes.ids.resize(group.first_id + count);
  return absl::OkStatus();
}

absl::Status CheckColumn(const schema::EntityType& type, uint32_t column,
                         const ReceiverLimits& limits, Cursor& cursor, Contents& contents) {
  ChangeSet& changes = contents.changes;
  const ChangeSet::Group& group = changes.groups.back();
  const schema::Field& field = type.columns[column];
  if (field.storage == schema::Storage::kFixed) {
    cursor.Take(size_t{field.size} * group.id_count);
    return absl::OkStatus();
  }
  const bool vector = field.storage == schema::Storage::kVector;
  for (uint32_t entry = group.first_id; entry < group.first_id + group.id_count; ++entry) {
    const uint32_t tag = cursor.Varint();
    if (tag == 0) continue;
    const size_t size = SizeInTag(tag);
    if (size > state::kMaxValueBytes || (vector && size % field.size != 0)) {
      return Bad(type.name, ".", field.name, " cannot have ", size, " bytes");
    }
    if (size > limits.value_bytes)
      return OverLimit(Limit::kValueBytes, absl::StrCat(type.name, ".", field.name), size, limits,
                       contents);
    if (!IsPatch(tag)) {
      const Bytes value = cursor.Take(size);
      if (field.storage == schema::Storage::kNested && cursor.ok()) {
        contents.passed = Limit::kNesting;  // The only one that this can pass.
        MB_RETURN_IF_ERROR(schema::CheckNested(type, field, value, limits.nesting));
      }
      continue;
    }
    if (!vector || group.kind != GroupKind::kFields)
      return Bad(type.name, ".", field.name, " cannot be patched");
    changes.runs.push_back({entry, column, {}});
    cursor.Runs(size, [&](size_t offset, Bytes bytes) {
      if (bytes.empty()) return;
      changes.runs.push_back(
          {entry, column, {static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes.size())}});
    });
  }
  return absl::OkStatus();
}

// What one frame may still use.
struct FrameBudget {
  const ReceiverLimits& limits;
  size_t stored = 0;  // Tables that share their contents could otherwise multiply our work.
  size_t expanded = kMaxExpandedBytes;
};

absl::StatusOr<Bytes> ValuesOf(const fb::Group& in, FrameBudget& budget, Contents& contents) {
  const size_t stored = Span(in.ids()).size() + Span(in.values()).size() + Span(in.fields()).size();
  if (stored > budget.stored) return Bad("groups share their contents");
  budget.stored -= stored;
  if (in.expanded() == 0) return Span(in.values());
  if (in.expanded() > budget.expanded)
    return Bad("it expands to more than ", kMaxExpandedBytes, " bytes");
  budget.expanded -= in.expanded();
  if (const size_t expanded = kMaxExpandedBytes - budget.expanded; expanded > budget.limits.bytes)
    return OverLimit(Limit::kBytes, "a frame", expanded, budget.limits, contents);
  if (in.expanded() / kMostCompression > Span(in.values()).size())
    return Bad("its compressed values are too short");
  std::vector<uint8_t>& values = contents.expanded.emplace_back(in.expanded());
  if (!Expand(Span(in.values()), values)) return Bad("its compressed values are damaged");
  return Bytes(values);
}

absl::Status CheckGroup(const fb::Group& in, const Store& store, FrameBudget& budget,
                        Contents& contents) {
  MB_ASSIGN_OR_RETURN(const Bytes values, ValuesOf(in, budget, contents));
  if (in.kind() > fb::GroupKind::MAX) return Bad("unknown kind of group");
  if (in.collection() >= store.collections()) return Bad("no collection ", in.collection());
  const schema::EntityType& type = *store.table(in.collection()).type();
  ChangeSet& changes = contents.changes;
  ChangeSet::Group& group = changes.AddGroup(static_cast<GroupKind>(in.kind()), in.collection());
  MB_RETURN_IF_ERROR(ReadIds(Span(in.ids()), changes));

  const std::span<const Cell> cells = Span(in.cells());
  if (!cells.empty() && (cells.size() != group.id_count || !Aligned(cells)))
    return Bad("malformed cells");
  if (IsDeparture(group.kind)) {
    changes.cells.insert(changes.cells.end(), cells.begin(), cells.end());
    changes.cells.resize(group.first_cell + group.id_count);
  }

  const std::span<const uint16_t> fields = Span(in.fields());
  if (fields.empty() == (group.kind == GroupKind::kFields)) return Bad("malformed field list");
  Cursor cursor(values);
  for (const uint16_t column : fields) {
    if (column >= type.columns.size() || column == type.key ||
        (group.field_count != 0 && column <= changes.fields.back())) {
      return Bad("field ", column, " of ", type.name, " cannot be updated here");
    }
    changes.fields.push_back(column);
    ++group.field_count;
    MB_RETURN_IF_ERROR(CheckColumn(type, column, budget.limits, cursor, contents));
  }
  for (uint32_t column = 0;
       group.kind == GroupKind::kWhole && column < type.columns.size() && cursor.ok(); ++column) {
    MB_RETURN_IF_ERROR(CheckColumn(type, column, budget.limits, cursor, contents));
  }
  if (!cursor.ok() || !cursor.done())
    return Bad("the values of ", type.name, " do not match its ids");
  contents.values.push_back({values, cells});
  return absl::OkStatus();
}

bool Aligned(Bytes bytes) { return reinterpret_cast<uintptr_t>(bytes.data()) % 8 == 0; }

flatbuffers::Verifier VerifierOf(Bytes bytes) {
  // Every table takes room, unless tables are shared to multiply our work.
  return {bytes.data(), bytes.size(), /*max_depth=*/8,
          /*max_tables=*/static_cast<uint32_t>(bytes.size() / 8)};
}

absl::Status CheckViewParts(const fb::Frame& in, const Store& store, FrameBudget& budget,
                            Contents& contents) {
  contents.view = in.view() != nullptr ? std::optional(Span(in.view())) : std::nullopt;
  contents.entered = Span(in.entered());
  if (in.published() == 0 && contents.view)
    return Bad("cells of a view, in a frame that is not of one");
  for (const std::span<const Cell> cells : {Span(in.view()), contents.entered}) {
    if (cells.size() > state::kMaxSetCells || (!cells.empty() && !Aligned(cells)) ||
        !std::is_sorted(cells.begin(), cells.end())) {
      return Bad("malformed view");
    }
  }
  for (Bytes rest = Span(in.sections()); !rest.empty();) {
    if (rest.size() % 8 != 0 || !Aligned(rest)) return Bad("malformed sections");
    const size_t size = sizeof(uint32_t) + state::Load<uint32_t>(rest.data());
    if (size < 8 || size > rest.size() ||
        !VerifierOf(rest.first(size)).VerifySizePrefixedBuffer<fb::Group>(nullptr))
      return Bad("malformed section");
    MB_RETURN_IF_ERROR(CheckGroup(*flatbuffers::GetSizePrefixedRoot<fb::Group>(rest.data()), store,
                                  budget, contents));
    rest = rest.subspan((size + 7) / 8 * 8);
  }
  return absl::OkStatus();
}

absl::Status CheckRangeDigests(const fb::Frame& in, const Store& store) {
  if (in.range_digests() == nullptr) return absl::OkStatus();
  if (in.range_digests()->size() != store.collections())
    return Bad("range digests for other collections");
  for (const fb::RangeDigests* list : *in.range_digests()) {
    const std::span<const uint64_t> digests = Span(list->digests());
    if (!std::has_single_bit(list->span()) || list->span() < Table::kPageSlots ||
        list->span() > state::kMaxSlots || digests.size() > state::kMaxSlots / list->span() ||
        (!digests.empty() && !Aligned(digests))) {
      return Bad("malformed range digests");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadContents(const Frame& frame, const Store& store, Contents& contents,
                          const ReceiverLimits& limits) {
  const fb::Frame& in = Root(frame);
  contents.changes.Clear();
  contents.values.clear();
  contents.ranges.clear();
  contents.expanded.clear();
  MB_RETURN_IF_ERROR(CheckCommitBytes(frame, in.range_digests() != nullptr, contents, limits));
  FrameBudget budget{limits, frame.body.size()};
  for (uint32_t i = 0; in.groups() != nullptr && i < in.groups()->size(); ++i) {
    MB_RETURN_IF_ERROR(CheckGroup(*in.groups()->Get(i), store, budget, contents));
  }
  MB_RETURN_IF_ERROR(CheckViewParts(in, store, budget, contents));
  contents.changes.SortRuns();
  for (uint32_t i = 0; in.ranges() != nullptr && i < in.ranges()->size(); ++i) {
    const fb::SlotRange& range = *in.ranges()->Get(i);
    if (frame.kind == FrameKind::kDelta || range.collection() >= store.collections() ||
        range.first() >= range.end() || range.end() > state::kMaxSlots) {
      return Bad("malformed slot range");
    }
    contents.ranges.push_back({range.collection(), range.first(), range.end()});
  }
  MB_RETURN_IF_ERROR(CheckRangeDigests(in, store));
  return CheckGrowth(frame, contents, store, limits);
}

}  // namespace

absl::StatusOr<Frame> OpenFrame(Body body) {
  if (body.size() < 8 || body.size() > kMaxFrameBytes) return Bad("it has ", body.size(), " bytes");
  if (!body.aligned()) body = Body::Copy(body.bytes);
  if (!VerifierOf(body.bytes).VerifyBuffer<fb::Frame>(nullptr))
    return Bad("it is truncated, or not a FlatBuffer");
  const fb::Frame& in = *fb::GetFrame(body.bytes.data());
  if (in.kind() > fb::FrameKind::MAX) return Bad("unknown kind of frame");
  if (in.commit() == 0 || in.base() > in.commit())
    return Bad("from commit ", in.base(), " to ", in.commit());
  return Frame{std::move(body),
               static_cast<FrameKind>(in.kind()),
               in.base(),
               {in.epoch(), in.commit(), in.digest(), in.time(), in.tick(), in.generation_ceiling(),
                in.published() != 0 ? in.published() : in.commit()},
               in.published() != 0};
}

absl::Status CheckFrame(const Frame& frame, const Store& store, Contents& contents,
                        const ReceiverLimits& limits) {
  absl::Status status = ReadContents(frame, store, contents, limits);
  if (!status.ok()) contents = {.passed = contents.passed};  // A refused frame keeps no memory.
  return status;
}

absl::StatusOr<BaselineStart> ReadOrigin(const Frame& frame, const ReceiverLimits& limits) {
  const fb::Origin* in = Root(frame).origin();
  if (in == nullptr || in->collections()->size() > state::kMaxCollections)
    return Bad("malformed origin");
  state::Origin origin{{},
                       in->id_salt(),
                       in->continues_epoch(),
                       in->continues_commit(),
                       in->authority(),
                       in->assigns_views()};
  BaselineStart opening;
  for (const fb::Collection* collection : *in->collections()) {
    if (collection->slots() > state::kMaxSlots)
      return Bad(collection->slots(), " slots are over the limit");
    if (collection->slots() != 0) {
      opening.slots.push_back({static_cast<uint32_t>(origin.types.size()), 0, collection->slots()});
    }
    MB_ASSIGN_OR_RETURN(origin.types.emplace_back(),
                        schema::ReadDescriptor(Span(collection->descriptor())));
    origin.id_offsets.push_back(collection->id_offset());
  }
  MB_RETURN_IF_ERROR(state::CheckTypes(origin.types));
  opening.store = std::make_unique<Store>(std::move(origin));
  size_t room =
      std::min({kMaxReservedEntities, limits.entities, limits.bytes / kBytesPerReservedEntity});
  for (uint32_t i = 0; i < opening.store->collections(); ++i) {
    const size_t entities = std::min<size_t>(in->collections()->Get(i)->entities(), room);
    opening.store->table(i).Reserve(entities);
    room -= entities;
  }
  return opening;
}

std::vector<state::SlotRange> DifferingRanges(const Frame& frame, const Store& store) {
  const auto* lists = Root(frame).range_digests();
  std::vector<state::SlotRange> ranges;
  for (uint32_t collection = 0; lists != nullptr && collection < lists->size(); ++collection) {
    const Table& table = store.table(collection);
    const uint32_t span = lists->Get(collection)->span();
    const std::span<const uint64_t> theirs = Span(lists->Get(collection)->digests());
    for (uint32_t i = 0, first = 0; i < theirs.size() || first < table.slots();
         ++i, first += span) {
      if (table.RangeDigest(first, span) == (i < theirs.size() ? theirs[i] : 0)) continue;
      if (ranges.empty() || ranges.back().collection != collection || ranges.back().end != first) {
        ranges.push_back({collection, first, first});
      }
      ranges.back().end += span;
    }
  }
  return ranges;
}

}  // namespace mirrorbus::wire
