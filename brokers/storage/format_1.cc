#include "brokers/storage/format_1.h"

#include <algorithm>
#include <functional>

#include "lib/wire/columns.h"
#include "lib/wire/frame.h"
#include "lib/wire/groups/group_format.h"
#include "stored_format_1_generated.h"

namespace mirrorbus::storage {
namespace {

using fb::format1::OldFrame;
using fb::format1::OldGroup;

// Copies, since a vector's elements may be misaligned.
template <class T>
std::vector<T> ElementsOf(const flatbuffers::Vector<T>* vector) {
  std::vector<T> elements(vector != nullptr ? vector->size() : 0);
  if (!elements.empty()) std::memcpy(elements.data(), vector->Data(), elements.size() * sizeof(T));
  return elements;
}

// Empty if they are malformed.
std::vector<state::Id> IdsOfOldGroup(const OldGroup& group, state::GroupKind kind) {
  const std::vector<uint8_t> bytes = ElementsOf(group.ids());
  std::vector<state::Id> ids;
  uint64_t slot = 0;
  for (wire::Cursor cursor(bytes); !cursor.done();) {
    const uint32_t gap = cursor.Varint();
    slot += gap;
    if (slot >= state::kMaxSlots || (gap == 0 && !ids.empty() && !IsDeparture(kind))) return {};
    ids.push_back({static_cast<uint32_t>(slot), cursor.Varint()});
    if (ids.back().generation == 0) return {};
  }
  return ids;
}

// The columns are those of a group that is not packed, so this needs no types.
bool AppendOldGroup(const OldGroup& group, wire::Section& section) {
  const auto kind = static_cast<state::GroupKind>(group.kind());
  const std::vector<state::Id> ids = IdsOfOldGroup(group, kind);
  const std::vector<uint16_t> fields = ElementsOf(group.fields());
  const std::vector<Cell> cells = ElementsOf(group.cells());
  const std::vector<uint8_t> values = ElementsOf(group.values());
  if (kind > state::GroupKind::kMoved || ids.empty() ||
      fields.empty() == (kind == state::GroupKind::kFields) ||
      std::ranges::adjacent_find(fields, std::greater_equal()) != fields.end() ||
      (!cells.empty() && cells.size() != ids.size())) {
    return false;
  }
  section.AddShape(kind, /*packed=*/false, group.collection(), fields);
  wire::BitWriter bits(section.BeginBody(wire::MostEntityListBytes(ids.size()) +
                                         2 * wire::kMaxVarintBytes + values.size()));
  wire::PutEntityList({kind}, ids, cells, bits);
  if (!IsDeparture(kind)) bits.Put(group.expanded() != 0 ? 1 : 0, 1);
  uint8_t* out = bits.end();
  if (group.expanded() != 0)
    out = wire::PutVarint(wire::PutVarint(out, group.expanded()), values.size());
  section.EndBody(wire::PutBytes(out, values));
  section.work += wire::WorkOfGroup(kind, ids.size(), group.expanded());
  return true;
}

}  // namespace

absl::StatusOr<wire::Body> UpgradeFrame(wire::Body frame) {
  if (frame.size() < 8 || frame.size() > wire::kMaxFrameBytes) return frame;
  if (!frame.aligned()) frame = wire::Body::Copy(frame.bytes);
  flatbuffers::Verifier verifier(frame.bytes.data(), frame.size(), /*max_depth=*/8,
                                 /*max_tables=*/frame.size() / 8);
  if (!verifier.VerifyBuffer<OldFrame>(nullptr)) return frame;
  const OldFrame& old = *flatbuffers::GetRoot<OldFrame>(frame.bytes.data());
  if (old.commit() == 0) return frame;

  wire::Section groups;
  for (uint32_t i = 0; old.groups() != nullptr && i < old.groups()->size(); ++i) {
    if (!AppendOldGroup(*old.groups()->Get(i), groups))
      return absl::DataLossError("a frame of format 1 has a malformed group");
  }
  fb::FrameT upgraded;
  upgraded.head = std::make_unique<fb::Head>(old.epoch(), old.commit(), old.digest(), old.time());
  upgraded.kind = old.kind();
  if (old.origin() != nullptr) upgraded.origin.reset(old.origin()->UnPack());
  for (uint32_t i = 0; old.ranges() != nullptr && i < old.ranges()->size(); ++i)
    upgraded.ranges.push_back(*old.ranges()->Get(i));
  std::vector<uint8_t>& packed = upgraded.packed;
  packed.resize(wire::kMaxFrameNumbersBytes + groups.bytes().size());
  const state::Head head{
      .commit = old.commit(), .tick = old.tick(), .generation_ceiling = old.generation_ceiling()};
  uint8_t* out =
      wire::PutFrameNumbers(packed.data(), head, old.base(), /*of_view=*/false, groups.work);
  packed.resize(wire::PutBytes(out, groups.bytes()) - packed.data());
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Frame::Pack(builder, &upgraded));
  return wire::Body::Copy({builder.GetBufferPointer(), builder.GetSize()});
}

}  // namespace mirrorbus::storage
