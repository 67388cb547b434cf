// The list of entities with which a group's body starts.
#include "lib/wire/groups/group_format.h"

#include <gtest/gtest.h>

#include <random>

namespace mirrorbus::test {
namespace {

using state::GroupKind;

struct EntityList {
  std::vector<state::Id> ids;
  std::vector<Cell> cells;
  bool operator==(const EntityList&) const = default;
};

std::vector<uint8_t> Written(wire::ShapeTag shape, const EntityList& list) {
  std::vector<uint8_t> bytes(wire::MostEntityListBytes(list.ids.size()) + 8);
  wire::BitWriter bits(bytes.data());
  wire::PutEntityList(shape, list.ids, list.cells, bits);
  return {bytes.data(), bits.end()};
}

std::optional<EntityList> ReadBack(wire::ShapeTag shape, state::Bytes bytes) {
  wire::BitReader bits(bytes);
  EntityList list{std::vector<state::Id>(wire::TakeEntityCount(bits))};
  if (list.ids.empty() || !wire::TakeEntityList(shape, bits, list.ids, list.cells))
    return std::nullopt;
  return list;
}

TEST(GroupFormat, AnyListReadsBackAndNoneThatIsCutShort) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const wire::ShapeTag shape{round % 2 == 0 ? GroupKind::kWhole : GroupKind::kDestroyed};
    const uint32_t generation_bits = 1 + random() % 32;
    EntityList list;
    const auto gap = [&] { return random() % (random() % 20 == 0 ? 1 << random() % 26 : 9); };
    for (uint32_t slot = gap(), count = 1 + random() % 200; count > 0 && slot < state::kMaxSlots;
         --count, slot += gap() + (IsDeparture(shape.kind) ? 0 : 1)) {
      list.ids.push_back({slot, std::max<uint32_t>(random() >> (64 - generation_bits), 1)});
      if (round % 3 != 0) list.cells.push_back(round % 3 == 1 ? UINT64_MAX : random());
    }
    const std::vector<uint8_t> bytes = Written(shape, list);
    ASSERT_EQ(ReadBack(shape, bytes), list) << "round " << round;
    ASSERT_EQ(ReadBack(shape, std::span(bytes).first(bytes.size() - 1)), std::nullopt);
  }
}

TEST(GroupFormat, ASlotOverTheLimitIsRefused) {
  const wire::ShapeTag shape{GroupKind::kWhole};
  EXPECT_TRUE(ReadBack(shape, Written(shape, {{{5, 1}, {state::kMaxSlots - 1, 1}}})));
  EXPECT_FALSE(ReadBack(shape, Written(shape, {{{5, 1}, {state::kMaxSlots, 1}}})));
}

}  // namespace
}  // namespace mirrorbus::test
