#include <algorithm>
#include <array>

#include "lib/wire/columns.h"
#include "lib/wire/frame.h"
#include "lib/wire/groups/group_writer.h"
#include "schemas/invariant.h"
#include "wire_generated.h"

namespace mirrorbus::wire {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using state::ChangeSet;
using state::GroupKind;
using state::Store;
using state::Table;

// A collection's slots are compared in at most this many ranges.
constexpr uint32_t kMaxRanges = 4096;
// What a thread keeps of the memory in which it makes frames.
constexpr size_t kReusedBytes = size_t{1} << 20;
// An id and a cell never take more.
constexpr size_t kMostBytesPerId = 18;

Offset<fb::Origin> WriteOrigin(const Store& store, bool of_view, FlatBufferBuilder& builder) {
  std::vector<Offset<fb::Collection>> collections;
  for (uint32_t i = 0; i < store.collections(); ++i) {
    const Table& table = store.table(i);
    collections.push_back(fb::CreateCollectionDirect(builder, &table.type()->descriptor,
                                                     table.slots(), of_view ? 0 : table.size(),
                                                     store.origin().id_offsets[i]));
  }
  const state::Origin& origin = store.origin();
  return fb::CreateOriginDirect(builder, &collections, origin.id_salt, origin.continues_epoch,
                                origin.continues_commit, origin.authority, origin.assigns_views);
}

Offset<fb::RangeDigests> WriteRangeDigests(const Store& store, uint32_t collection,
                                           const Visible& visible, FlatBufferBuilder& builder) {
  const Table& table = store.table(collection);
  uint32_t span = Table::kPageSlots;
  while (table.slots() / span > kMaxRanges) span *= 2;
  std::vector<uint64_t> digests;
  for (uint32_t first = 0; first < table.slots(); first += span) {
    digests.push_back(visible ? 0 : table.RangeDigest(first, span));
  }
  for (const uint8_t* row = visible ? visible(collection, 0) : nullptr; row != nullptr;
       row = visible(collection, state::SlotOf(row) + 1)) {
    digests[state::SlotOf(row) / span] += state::Load<uint64_t>(row + detail::kRowHash);
  }
  return fb::CreateRangeDigestsDirect(builder, span, &digests);
}

// Builds all of a frame but the bytes of `packed`, which is left empty at the buffer's very end.
void WriteFront(const Store& store, const FrameSpec& spec, const state::Head& head,
                FlatBufferBuilder& builder) {
  const auto packed = builder.CreateVector(std::vector<uint8_t>());
  MB_INVARIANT(builder.GetSize() == sizeof(uint32_t));
  std::vector<fb::SlotRange> ranges;
  ranges.reserve(spec.ranges.size());
  for (const state::SlotRange& range : spec.ranges)
    ranges.emplace_back(range.collection, range.first, range.end);
  std::vector<Offset<fb::RangeDigests>> digests;
  for (uint32_t i = 0; spec.range_digests && i < store.collections(); ++i)
    digests.push_back(WriteRangeDigests(store, i, spec.visible, builder));
  const auto origin = spec.kind == FrameKind::kBaseline
                          ? WriteOrigin(store, spec.view_head != nullptr, builder)
                          : 0;
  const auto range_list = ranges.empty() ? 0 : builder.CreateVectorOfStructs(ranges);
  const auto digest_list = digests.empty() ? 0 : builder.CreateVector(digests);
  const auto view = spec.view != nullptr ? builder.CreateVector(*spec.view) : 0;
  const auto entered =
      spec.entered.empty() ? 0 : builder.CreateVector(spec.entered.data(), spec.entered.size());
  const bool tiered = spec.view != nullptr && spec.tier_count != 0;
  const auto tiers = tiered ? builder.CreateVector(spec.tiers.data(), spec.tiers.size()) : 0;
  const fb::Head fixed(head.epoch, head.commit, head.digest, head.time);
  fb::FrameBuilder frame(builder);  // In this order, a plain delta needs no padding.
  frame.add_packed(packed);
  frame.add_head(&fixed);
  frame.add_origin(origin);
  frame.add_ranges(range_list);
  frame.add_range_digests(digest_list);
  frame.add_view(view);
  frame.add_entered(entered);
  frame.add_tiers(tiers);
  frame.add_tier_count(tiered ? spec.tier_count : 0);
  frame.add_trailing_from(spec.trailing_from);
  frame.add_kind(static_cast<fb::FrameKind>(spec.kind));
  builder.Finish(frame.Finish());
}

// Joins the front and the two parts of `packed`, in one aligned allocation.
Body JoinFrame(Bytes front, Bytes numbers, Bytes groups) {
  const size_t size = front.size() + numbers.size() + groups.size();
  auto words = std::make_shared_for_overwrite<uint64_t[]>((size + 7) / 8);
  auto* const bytes = reinterpret_cast<uint8_t*>(words.get());
  uint8_t* const packed = PutBytes(bytes, front);
  state::Save<uint32_t>(packed - sizeof(uint32_t), numbers.size() + groups.size());
  PutBytes(PutBytes(packed, numbers), groups);
  return {std::move(words), {bytes, size}};
}

}  // namespace

uint8_t* PutFrameNumbers(uint8_t* out, const state::Head& head, uint64_t base, bool of_view,
                         size_t work) {
  for (uint64_t number : {head.commit - base, head.tick, uint64_t{head.generation_ceiling},
                          of_view ? head.published : 0, uint64_t{work}}) {
    out = PutVarint(out, number);
  }
  return out;
}

std::optional<Body> EncodeFrame(const Store& store, const FrameSpec& spec) {
  thread_local FlatBufferBuilder builder;
  thread_local Section own_groups;
  own_groups.Clear(kReusedBytes);
  if (spec.changes != nullptr) {
    const size_t id_bytes = kMostBytesPerId * spec.changes->ids.size();
    if (id_bytes > kMaxFrameBytes ||
        !EncodeGroups(store, *spec.changes, std::min(spec.max_bytes, kMaxFrameBytes - id_bytes),
                      own_groups)) {
      return std::nullopt;
    }
  }
  const Section& groups = spec.groups != nullptr ? *spec.groups : own_groups;
  const bool of_view = spec.view_head != nullptr;
  const state::Head& head = of_view ? *spec.view_head : store.head;
  builder.Clear();
  WriteFront(store, spec, head, builder);
  std::array<uint8_t, kMaxFrameNumbersBytes> numbers;
  const uint8_t* numbers_end =
      PutFrameNumbers(numbers.data(), head, spec.base, of_view, groups.work);
  Body frame = JoinFrame({builder.GetBufferPointer(), builder.GetSize()},
                         {numbers.data(), numbers_end}, groups.bytes());
  own_groups.Clear(kReusedBytes);
  if (builder.GetSize() > kReusedBytes) builder.Reset();
  return frame.size() <= kMaxFrameBytes ? std::optional(std::move(frame)) : std::nullopt;
}

std::vector<state::SlotRange> AllSlots(const Store& store) {
  std::vector<state::SlotRange> ranges;
  for (uint32_t i = 0; i < store.collections(); ++i) {
    if (store.table(i).slots() != 0) ranges.push_back({i, 0, store.table(i).slots()});
  }
  return ranges;
}

std::vector<state::SlotRange> ChooseRanges(const Store& store, const Visible& visible,
                                           std::span<const state::SlotRange> wanted, size_t budget,
                                           ChangeSet& changes) {
  std::vector<state::SlotRange> covered;
  size_t bytes = 0;
  for (const state::SlotRange& range : wanted) {
    const Table& table = store.table(range.collection);
    size_t fixed_bytes = 2;
    std::vector<uint32_t> variable;
    for (uint32_t column = 0; column < table.columns().size(); ++column) {
      const Table::Column& place = table.columns()[column];
      fixed_bytes += place.fixed() ? place.size : 1;
      if (!place.fixed()) variable.push_back(column);
    }
    for (uint32_t slot = range.first; slot < std::min(range.end, table.slots()); ++slot) {
      const uint8_t* row = visible ? visible(range.collection, slot) : table.Committed(slot);
      if (row == nullptr && !visible) continue;
      if (row == nullptr || state::SlotOf(row) >= range.end) break;
      slot = state::SlotOf(row);
      if (!visible) table.Prefetch(slot + Table::kRehashBatch);
      bytes += fixed_bytes + (state::CellOf(row) != 0 ? sizeof(Cell) : 0);
      for (const uint32_t column : variable)
        bytes += table.Read(row, column).value_or(Bytes()).size();
      if (bytes > budget && !changes.ids.empty()) {
        if (slot > range.first) covered.push_back({range.collection, range.first, slot});
        return covered;
      }
      if (changes.ids.empty() || changes.groups.back().collection != range.collection ||
          changes.ids.back().slot >= slot) {
        changes.AddGroup(GroupKind::kWhole, range.collection);
      }
      changes.ids.push_back(state::IdOf(row));
      ++changes.groups.back().id_count;
    }
    covered.push_back(range);
  }
  return covered;
}

}  // namespace mirrorbus::wire
