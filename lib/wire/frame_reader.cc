// Checks frames from the network. Nothing here changes a store.
#include <algorithm>

#include "lib/wire/columns.h"
#include "lib/wire/frame.h"
#include "lib/wire/group_reader.h"
#include "mirrorbus/tier.h"
#include "schemas/status_macros.h"
#include "wire_generated.h"

namespace mirrorbus::wire {
namespace {

using state::Store;
using state::Table;

// The key index is sized from a baseline's own count only up to this; beyond, it grows as it fills.
constexpr size_t kMaxReservedEntities = size_t{4} << 20;
constexpr size_t kBytesPerReservedEntity = 64;  // A small row.

template <class T>
std::span<const T> Span(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? std::span<const T>() : std::span(vector->data(), vector->size());
}

// The verifier checks the alignment of a vector's length, not of its elements.
bool Aligned(std::span<const uint64_t> values) {
  return reinterpret_cast<uintptr_t>(values.data()) % alignof(uint64_t) == 0;
}

const fb::Frame& Root(const Frame& frame) { return *fb::GetFrame(frame.body.bytes.data()); }

absl::Status CheckViewParts(const Frame& frame, Contents& contents) {
  const fb::Frame& in = Root(frame);
  contents.view = in.view() != nullptr ? std::optional(Span(in.view())) : std::nullopt;
  contents.entered = Span(in.entered());
  if (!frame.of_view && contents.view)
    return BadFrame("cells of a view, in a frame that is not of one");
  for (const std::span<const Cell> cells : {Span(in.view()), contents.entered}) {
    if (cells.size() > state::kMaxSetCells || (!cells.empty() && !Aligned(cells)) ||
        !std::is_sorted(cells.begin(), cells.end())) {
      return BadFrame("malformed view");
    }
  }
  contents.tiers = Span(in.tiers());
  contents.tier_count = in.tier_count();
  if (in.tier_count() > kMaxTiers ||
      contents.tiers.size() != (in.tier_count() != 0 ? Span(in.view()).size() : 0) ||
      std::ranges::any_of(contents.tiers,
                          [&in](uint8_t tier) { return tier >= in.tier_count(); })) {
    return BadFrame("malformed tiers");
  }
  return absl::OkStatus();
}

absl::Status CheckRangeDigests(const fb::Frame& in, const Store& store) {
  if (in.range_digests() == nullptr) return absl::OkStatus();
  if (in.range_digests()->size() != store.collections())
    return BadFrame("range digests for other collections");
  for (const fb::RangeDigests* list : *in.range_digests()) {
    const std::span<const uint64_t> digests = Span(list->digests());
    if (!std::has_single_bit(list->span()) || list->span() < Table::kPageSlots ||
        list->span() > state::kMaxSlots || digests.size() > state::kMaxSlots / list->span() ||
        (!digests.empty() && !Aligned(digests))) {
      return BadFrame("malformed range digests");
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
  contents.cells.clear();
  contents.expanded.clear();
  contents.published = frame.head.published;
  MB_RETURN_IF_ERROR(CheckCommitBytes(frame, in.range_digests() != nullptr, contents, limits));
  MB_RETURN_IF_ERROR(ReadGroups(frame, store, limits, contents));
  MB_RETURN_IF_ERROR(CheckViewParts(frame, contents));
  contents.changes.SortRuns();
  for (uint32_t i = 0; in.ranges() != nullptr && i < in.ranges()->size(); ++i) {
    const fb::SlotRange& range = *in.ranges()->Get(i);
    if (frame.kind == FrameKind::kDelta || range.collection() >= store.collections() ||
        range.first() >= range.end() || range.end() > state::kMaxSlots) {
      return BadFrame("malformed slot range");
    }
    contents.ranges.push_back({range.collection(), range.first(), range.end()});
  }
  MB_RETURN_IF_ERROR(CheckRangeDigests(in, store));
  return CheckGrowth(frame, contents, store, limits);
}

}  // namespace

absl::StatusOr<Frame> OpenFrame(Body body) {
  if (body.size() < 8 || body.size() > kMaxFrameBytes)
    return BadFrame("it has ", body.size(), " bytes");
  if (!body.aligned()) body = Body::Copy(body.bytes);
  // Every table takes room, unless tables are shared to multiply our work.
  flatbuffers::Verifier verifier(body.bytes.data(), body.size(), /*max_depth=*/8,
                                 /*max_tables=*/body.size() / 8);
  if (!verifier.VerifyBuffer<fb::Frame>(nullptr))
    return BadFrame("it is truncated, or not a FlatBuffer");
  const fb::Frame& in = *fb::GetFrame(body.bytes.data());
  if (in.kind() > fb::FrameKind::MAX) return BadFrame("unknown kind of frame");
  Cursor packed(Span(in.packed()));
  const uint64_t span = packed.Varint64();
  const uint64_t tick = packed.Varint64();
  const uint64_t generation_ceiling = packed.Varint64();
  const uint64_t published = packed.Varint64();
  const uint64_t work = packed.Varint64();
  if (!packed.ok() || std::max(generation_ceiling, work) > UINT32_MAX)
    return BadFrame("malformed header");
  const fb::Head& head = *in.head();
  if (head.commit() == 0 || span > head.commit())
    return BadFrame(span, " commits lead to commit ", head.commit());
  if (in.trailing_from() != 0 && (in.trailing_from() >= kMaxTiers || published == 0 ||
                                  in.kind() != fb::FrameKind::Delta || in.view() != nullptr)) {
    return BadFrame("tiers trail in a frame that must bring them all");
  }
  Frame frame{
      std::move(body),
      static_cast<FrameKind>(in.kind()),
      head.commit() - span,
      {head.epoch(), head.commit(), head.digest(), head.time(), tick,
       static_cast<uint32_t>(generation_ceiling), published != 0 ? published : head.commit()},
      published != 0,
      packed.rest(),
      work};
  frame.trailing_from = in.trailing_from();
  return frame;
}

size_t WorkOfViewChange(const Frame& frame, const Store& store) {
  Contents contents;
  if (Root(frame).view() == nullptr || !CheckViewParts(frame, contents).ok()) return 0;
  return kWorkPerWholeEntity * store.CountUnloaded({*contents.view, contents.entered});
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
    return BadFrame("malformed origin");
  state::Origin origin{{},
                       in->id_salt(),
                       in->continues_epoch(),
                       in->continues_commit(),
                       in->authority(),
                       in->assigns_views()};
  BaselineStart opening;
  for (const fb::Collection* collection : *in->collections()) {
    if (collection->slots() > state::kMaxSlots)
      return BadFrame(collection->slots(), " slots are over the limit");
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
