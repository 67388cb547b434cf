// What frames hold, and what a bad one does.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "lib/wire/columns.h"
#include "lib/wire/groups/compression.h"
#include "lib/wire/groups/group_format.h"
#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

state::ChangeSet Stamps(const wire::Body& body) {
  wire::Contents contents;
  EXPECT_TRUE(
      wire::CheckFrame(wire::OpenFrame(body).value(), state::Store(UnitOrigin()), contents).ok());
  return contents.changes;
}

void SetX(Origin& origin, float x) {
  const std::array<float, 2> point = {x, 0};
  origin.table().Write(origin.Find("a"), kPos,
                       state::Bytes(reinterpret_cast<const uint8_t*>(point.data()), sizeof point));
}

TEST(Frame, HoldsOnlyTheFieldsThatChanged) {
  Origin origin;
  origin.Put("a", 1);
  origin.Put("b", 1);
  origin.Commit();
  origin.Put("a", 1);
  origin.Put("b", 2);
  const state::ChangeSet stamps = Stamps(origin.Commit());
  ASSERT_EQ(stamps.ids.size(), 1U);
  EXPECT_EQ(stamps.ids[0].slot, 1U);
  EXPECT_EQ(stamps.fields, std::vector<uint16_t>{kHp});
}

TEST(Frame, OneSmallChangeHasASmallHeader) {
  Origin origin;
  origin.Put("a", 1);
  origin.Commit();
  origin.Put("a", 2);
  EXPECT_LE(origin.Commit().size(), 66U);
}

TEST(Frame, ValuesCompareAsBits) {
  Origin origin;
  origin.Put("a", 1);
  origin.Commit();
  SetX(origin, -0.0F);
  EXPECT_EQ(Stamps(origin.Commit()).ids.size(), 1U);
  SetX(origin, std::nanf(""));
  origin.Commit();
  SetX(origin, std::nanf(""));
  EXPECT_TRUE(Stamps(origin.Commit()).ids.empty());
}

TEST(Frame, AnEditToALongVectorCarriesOnlyItsBytesEvenWhenConflated) {
  Origin origin;
  std::string chunk(32768, 'x');
  origin.table().Write(origin.Put("a", 1), kVoxels, BytesOf(chunk));
  origin.Commit();
  origin.table().WriteRange(origin.Find("a"), kVoxels, 20000, BytesOf("y"));
  origin.Commit();
  chunk[20000] = 'y';
  chunk[5] = 'z';
  origin.table().Write(origin.Find("a"), kVoxels, BytesOf(chunk));
  origin.Commit();
  size_t carried = 0;
  for (const auto& run : Stamps(origin.source.Push(1)).runs) carried += run.bytes.length;
  EXPECT_EQ(carried, 2U);
}

TEST(Frame, OneThatIsRefusedChangesNothing) {
  Origin origin;
  origin.table().Resize(origin.Put("a", 1), kVoxels, 600);
  origin.Put("b", 1);
  const wire::Body first = origin.Commit();
  origin.Remove("b");
  origin.Put("c", 3);
  origin.table().WriteRange(origin.Put("a", 2), kVoxels, 300, BytesOf("abc"));
  const wire::Body second = origin.Commit();

  std::minstd_rand random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<uint8_t> bytes(second.bytes.begin(), second.bytes.end());
    bytes[random() % bytes.size()] = random();
    if (round % 4 == 0) bytes.resize(random() % bytes.size());
    state::Store mirror(UnitOrigin());
    ASSERT_TRUE(Apply(first, mirror).ok());
    const std::string before = Dump(mirror);
    if (Apply(wire::Body::Own(bytes), mirror).ok()) continue;
    ++refused;
    ASSERT_EQ(Dump(mirror), before);
  }
  EXPECT_GT(refused, 1000);
}

// Each group removes the entity in slot 0, and has `padding` as the first bit after its end.
absl::Status CheckRemovals(size_t groups, bool padding, const wire::ReceiverLimits& limits = {}) {
  constexpr state::GroupKind kKind = state::GroupKind::kDestroyed;
  Origin origin;
  origin.Commit();
  wire::Section section;
  section.AddShape(kKind, /*packed=*/false, 0, {});
  for (size_t i = 0; i < groups; ++i) {
    wire::BitWriter bits(section.BeginBody(wire::MostEntityListBytes(1)));
    wire::PutEntityList({kKind}, std::array{state::Id{0, 1}}, {}, bits);
    bits.Put(padding ? 1 : 0, 1);
    section.EndBody(bits.end());
  }
  section.work = wire::WorkOfGroup(kKind, groups, 0);
  const wire::Body frame = *wire::EncodeFrame(origin.store(), {.groups = &section});
  wire::Contents contents;
  return wire::CheckFrame(wire::OpenFrame(frame).value(), origin.store(), contents, limits);
}

TEST(Frame, PaddingMustBeZeros) {
  EXPECT_EQ(CheckRemovals(1, /*padding=*/false), absl::OkStatus());
  EXPECT_NE(CheckRemovals(1, /*padding=*/true).ToString().find("padding"), std::string::npos);
}

TEST(Frame, ManySmallGroupsCountTowardsTheLimitOnBytes) {
  const wire::ReceiverLimits limits{.bytes = 1 << 20};
  EXPECT_EQ(CheckRemovals(2000, /*padding=*/false, limits), absl::OkStatus());
  EXPECT_TRUE(absl::IsResourceExhausted(CheckRemovals(20000, /*padding=*/false, limits)));
}

TEST(Frame, IsCompressedOnlyWhereThatPaysAndExpandsOnlyToItsLimit) {
  Origin origin;
  std::string chunk(32768, 'x');
  origin.table().Write(origin.Put("flat", 1), kVoxels, BytesOf(chunk));
  const wire::Body flat = origin.Commit();
  EXPECT_LT(flat.size(), 400U);
  std::generate(chunk.begin(), chunk.end(), std::minstd_rand(1));
  origin.table().Write(origin.Put("noise", 1), kVoxels, BytesOf(chunk));
  const wire::Body noise = origin.Commit();
  EXPECT_NE(std::ranges::search(noise.bytes, BytesOf(chunk)).size(), 0U);
  state::Store mirror(UnitOrigin());
  ASSERT_TRUE(Apply(flat, mirror).ok() && Apply(noise, mirror).ok());
  EXPECT_EQ(Dump(mirror), Dump(origin.store()));

  const auto refusal = [&](uint32_t expanded, size_t work = UINT32_MAX) {
    wire::Section bomb;
    bomb.AddShape(state::GroupKind::kWhole, /*packed=*/false, 0, {});
    wire::BitWriter bits(bomb.BeginBody(100));
    wire::PutEntityList({state::GroupKind::kWhole}, std::array{state::Id{0, 1}}, {}, bits);
    bits.Put(1, 1);
    bomb.EndBody(wire::PutVarint(wire::PutVarint(bits.end(), expanded), 0));
    bomb.work = work;
    return Apply(*wire::EncodeFrame(origin.store(), {.groups = &bomb}), mirror).status().ToString();
  };
  EXPECT_NE(refusal(0).find("expands to nothing"), std::string::npos);
  EXPECT_NE(refusal(6400, 103).find("more work than it says"), std::string::npos);
  EXPECT_NE(refusal(6400, 104).find("damaged"), std::string::npos);
  EXPECT_NE(refusal(wire::kMaxExpandedBytes + 1).find("expands to more than"), std::string::npos);
  EXPECT_NE(refusal(wire::kMaxExpandedBytes).find("too short"), std::string::npos);
}

TEST(Frame, NeverCompressesAClientRecord) {
  const auto frame_bytes = [](std::string name) {
    schema::EntityType draft = *UnitOrigin().types[0];
    draft.composites[0].name = std::move(name);
    state::Draft publisher({{schema::BuildType(draft).value()}}, kEpoch);
    publisher.store().table(0).Write(publisher.Insert(0, 0).value(), kVoxels,
                                     BytesOf(std::string(32768, 'x')));
    state::ChangeSet changes;
    publisher.Commit(0, 0, changes);
    return wire::EncodeFrame(publisher.store(), {.changes = &changes}).value().size();
  };
  EXPECT_LT(frame_bytes("game.Chunk"), 400U);
  EXPECT_GT(frame_bytes("mirrorbus.builtin.ClientRecord"), 32768U);
}

}  // namespace
}  // namespace mirrorbus::test
