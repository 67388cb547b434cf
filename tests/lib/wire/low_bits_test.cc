// Numbers that travel as their low bits keep the laws of deltas.
#include <gtest/gtest.h>

#include <random>

#include "lib/wire/groups/group_writer.h"
#include "schemas/descriptor/stored_form.h"
#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

using schema::Kind;

// Numbers of each size, a quantised and an optional one, and a string.
schema::TypePtr NumbersType() {
  const schema::Quantiser three_bytes(-1000, 1000, 0.01);
  const std::vector<schema::Type> types = {{.kind = Kind::kUint8},
                                           {.kind = Kind::kInt16},
                                           {.kind = Kind::kFloat, .quantiser = three_bytes},
                                           {.kind = Kind::kFloat},
                                           {.kind = Kind::kUint32},
                                           {.kind = Kind::kUint64},
                                           {.kind = Kind::kInt32, .optional = true},
                                           {.kind = Kind::kString}};
  schema::EntityType draft;
  draft.composites.push_back({.name = "test.Numbers"});
  for (const schema::Type& type : types) {
    const uint16_t id = draft.composites[0].fields.size();
    schema::Field field{.name = "f" + std::to_string(id), .id = id, .type = type};
    if (IsScalar(type.kind) && !type.optional)
      field.default_value = std::vector<uint8_t>(StoredSize(draft, type));
    draft.composites[0].fields.push_back(field);
  }
  return schema::BuildType(draft).value();
}
constexpr uint32_t kShort = 1;
constexpr uint32_t kText = 7;

// A store with the history of the frames that it has applied, as a broker has.
struct Hop {
  explicit Hop(const schema::TypePtr& type) : store({{type}}) { source.Reset(&store); }

  void Take(const wire::Body& body) {
    const wire::Frame frame = wire::OpenFrame(body).value();
    wire::Contents contents;
    ASSERT_EQ(wire::CheckFrame(frame, store, contents), absl::OkStatus());
    wire::ApplyFrame(contents, store);
    const uint64_t before = std::exchange(store.head, frame.head).commit;
    if (frame.head.commit > before) source.Advance(contents.changes, &frame, {});
    ASSERT_EQ(store.Digest(), frame.head.digest);
  }

  state::Store store;
  sync::TopicSource source{SIZE_MAX};
};

class LowBitsTest : public testing::Test {
 protected:
  LowBitsTest() { source_.Reset(&draft_.store()); }

  state::Table& table() { return draft_.store().table(0); }
  void Add(uint8_t* row, uint32_t column, uint64_t difference) {
    const state::Bytes held = *table().Read(row, column);
    uint64_t value = 0;
    std::memcpy(&value, held.data(), held.size());
    value += difference;
    table().Write(row, column, state::Bytes(reinterpret_cast<uint8_t*>(&value), held.size()));
  }
  wire::Body Commit() {
    state::ChangeSet changes;
    draft_.Commit(0, 0, changes);
    source_.Advance(changes, nullptr, {});
    return source_.Push(draft_.store().head.commit - 1);
  }

  // Steps, teleports, and moves across the ends of a number's range, which start at 0.
  void ChangeAtRandom(std::mt19937_64& random) {
    for (uint32_t slot = 0; slot < 80; ++slot) {
      uint8_t* row = table().Row(slot);
      if (row == nullptr || random() % 3 == 0) continue;
      if (random() % 50 == 0) table().Write(row, kText, BytesOf(std::to_string(random())));
      for (uint32_t column = 0; column < kText; ++column) {
        if (random() % 4 != 0) continue;
        const uint32_t bits = random() % 30 == 0 ? random() % 64 : random() % 4;
        const uint64_t distance = random() % 2 == 0 ? uint64_t{1} << bits : random() >> (63 - bits);
        Add(row, column, random() % 2 == 0 ? distance : -distance);
      }
      if (random() % 60 == 0) draft_.Remove(0, row);
    }
    for (size_t count = table().size() < 10 ? 70 : random() % 2; count > 0; --count)
      draft_.Insert(0, random() % 3).value();
  }

  const schema::TypePtr type_ = NumbersType();
  state::Draft draft_{{{type_}}, kEpoch};
  sync::TopicSource source_{SIZE_MAX};
};

TEST_F(LowBitsTest, ADeltaFromAnyHopTakesAMirrorAnywhereAfterItsBaseToThePresentTwice) {
  std::mt19937_64 random(1);
  Hop broker(type_);
  Hop relay(type_);
  std::vector<wire::Body> frames;
  for (uint64_t commit = 1; commit <= 24; ++commit) {
    ChangeAtRandom(random);
    frames.push_back(Commit());
    if (random() % 3 != 0) broker.Take(source_.Push(broker.store.head.commit));
    if (random() % 2 != 0 && broker.source.ready())
      relay.Take(broker.source.Push(relay.store.head.commit));
    for (sync::TopicSource* source : {&source_, &broker.source, &relay.source}) {
      if (!source->ready()) continue;
      const uint64_t held = random() % (source->head().commit + 1);
      const uint64_t base = held - random() % std::min<uint64_t>(held + 1, 4);
      SCOPED_TRACE(testing::Message() << "from " << base << " at " << held << " of " << commit);
      Hop mirror(type_);
      for (const wire::Body& frame : std::span(frames).first(held)) mirror.Take(frame);
      mirror.Take(source->Push(base));
      mirror.Take(source->Push(base));
      ASSERT_EQ(Dump(mirror.store), Dump(source->store()));
    }
  }
}

TEST_F(LowBitsTest, AMirrorInBetweenIsServedThoughTheMovesCancelOut) {
  uint8_t* row = draft_.Insert(0, 0).value();
  Hop broker(type_);
  Hop mirror(type_);
  for (Hop* hop : {&broker, &mirror}) hop->Take(hop == &broker ? Commit() : source_.Push(0));
  Add(row, kShort, 1000);
  mirror.Take(Commit());
  Add(row, kShort, -999);
  Commit();
  broker.Take(source_.Push(1));
  Add(row, kShort, 1);
  broker.Take(Commit());
  mirror.Take(broker.source.Push(1));
  EXPECT_EQ(Dump(mirror.store), Dump(draft_.store()));
}

TEST_F(LowBitsTest, AStepTakesAFewBitsEvenAcrossTheEndOfTheRange) {
  for (int i = 0; i < 320; ++i) draft_.Insert(0, 0).value();
  Commit();
  for (uint32_t slot = 0; slot < 320; ++slot) Add(table().Row(slot), kShort, -3);
  // Three bits for each value, one for each id, and a little for the widths and the header.
  EXPECT_LE(wire::OpenFrame(Commit())->groups.size(), 320 * 4 / 8 + 12);
}

TEST_F(LowBitsTest, TheyAreSkippedPastAGap) {
  uint8_t* row = draft_.Insert(0, 0).value();
  Hop mirror(type_);
  mirror.Take(Commit());
  const std::string before = Dump(mirror.store);
  Add(row, kShort, 1000);
  Commit();
  Add(row, kShort, 1);
  wire::Contents contents;
  const wire::Frame frame = wire::OpenFrame(Commit()).value();
  ASSERT_EQ(wire::CheckFrame(frame, mirror.store, contents), absl::OkStatus());
  wire::ApplyFrame(contents, mirror.store, {.past_gap = true});
  EXPECT_EQ(Dump(mirror.store), before);
}

TEST_F(LowBitsTest, AFewEntitiesThatChangedDifferentNumbersShareAGroup) {
  for (int i = 0; i < 3; ++i) draft_.Insert(0, 0).value();
  Hop mirror(type_);
  mirror.Take(Commit());
  for (uint32_t slot = 0; slot < 3; ++slot) Add(table().Row(slot), 2 - slot, 1);
  const wire::Body frame = Commit();
  wire::Contents contents;
  ASSERT_TRUE(wire::CheckFrame(wire::OpenFrame(frame).value(), mirror.store, contents).ok());
  EXPECT_EQ(contents.changes.groups.size(), 1U);
  mirror.Take(frame);
}

TEST_F(LowBitsTest, JoinedSectionsHaveTheirShapeOnce) {
  uint8_t* row = draft_.Insert(0, 0).value();
  Commit();
  Add(row, kShort, 1);
  Commit();
  wire::Section one;
  ASSERT_TRUE(wire::EncodeGroups(draft_.store(), source_.history().last(), SIZE_MAX, one));
  wire::Section joined;
  for (int i = 0; i < 3; ++i) joined.Append(one.ref());
  constexpr size_t kShapeBytes = 2;
  EXPECT_EQ(joined.bytes().size(), 3 * one.bytes().size() - 2 * kShapeBytes);
  wire::Contents contents;
  const wire::Body frame = *wire::EncodeFrame(draft_.store(), {.base = 1, .groups = &joined});
  ASSERT_TRUE(wire::CheckFrame(wire::OpenFrame(frame).value(), draft_.store(), contents).ok());
  EXPECT_EQ(contents.changes.fields, std::vector<uint16_t>(3, kShort));
}

}  // namespace
}  // namespace mirrorbus::test
