// Notes that go as differences from earlier ones.
#include "lib/sync/link/note_differences.h"

#include <gtest/gtest.h>

#include <random>

#include "lib/wire/log_entry.h"
#include "lib/wire/note_policy.h"

namespace mirrorbus::test {
namespace {

class NoteDifferences : public testing::Test {
 protected:
  using Difference = std::vector<uint8_t>;

  fb::InputsT AnyInputs(uint32_t channel, size_t bytes) {
    fb::InputsT inputs{.channel = channel, .log = random_(), .first = 1};
    for (size_t i = 0; i < bytes; ++i) inputs.entries.push_back(1 + random_() % 255);
    return inputs;
  }
  Difference Write(const fb::InputsT& inputs) {
    return writer_.Write(inputs.channel, wire::Note(inputs)).value().bytes;
  }
  bool ReadsAs(const Difference& difference, const fb::InputsT& sent) {
    const fb::Note* note = reader_.Read(difference);
    const fb::Inputs* inputs = note != nullptr ? note->body_as_Inputs() : nullptr;
    return inputs != nullptr && inputs->channel() == sent.channel && inputs->log() == sent.log &&
           inputs->first() == sent.first &&
           std::ranges::equal(wire::EntriesOf(*inputs), sent.entries);
  }

  std::mt19937_64 random_{1};
  sync::DifferenceWriter writer_;
  sync::DifferenceReader reader_;
};

TEST_F(NoteDifferences, EachArrivesExactlyAmongMoreChannelsAndSizesThanSlots) {
  std::vector<fb::InputsT> notes;
  for (uint32_t i = 0; i < 2 * sync::kDifferenceSlots; ++i)
    notes.push_back(AnyInputs(1 + i % 3, 1 + random_() % 300));
  for (int i = 0; i < 2000; ++i) {
    fb::InputsT& inputs = notes[random_() % (1 + random_() % notes.size())];
    inputs.first += random_() % 300;
    for (size_t changes = random_() % 20; changes > 0; --changes)
      inputs.entries[random_() % inputs.entries.size()] = random_() % 256;
    ASSERT_TRUE(ReadsAs(Write(inputs), inputs)) << "note " << i;
  }
}

TEST_F(NoteDifferences, OnlyWhatChangedIsSentThoughAnotherKindOfInputComesBetween) {
  fb::InputsT inputs = AnyInputs(1, 120);
  Write(inputs);
  Write(AnyInputs(1, 30));
  ++inputs.first;
  ++inputs.entries[50];
  EXPECT_LE(Write(inputs).size(), 9U);
}

TEST_F(NoteDifferences, ANoteIsNeverComparedWithAnotherChannels) {
  fb::InputsT inputs = AnyInputs(1, 120);
  const size_t alone = Write(inputs).size();
  inputs.channel = 2;
  EXPECT_EQ(Write(inputs).size(), alone);
}

TEST_F(NoteDifferences, ANoteThatFitsNoSlotIsLeftAlone) {
  const fb::InputsT small = AnyInputs(1, 10);
  ASSERT_TRUE(ReadsAs(Write(small), small));
  EXPECT_FALSE(writer_.Write(1, wire::Note(AnyInputs(1, sync::kMaxSlotBytes))));
  EXPECT_TRUE(ReadsAs(Write(small), small));
}

TEST_F(NoteDifferences, AMalformedOneIsRefusedAndSoIsAnyThatBuildsOnIt) {
  const fb::InputsT inputs = AnyInputs(1, 100);
  const Difference first = Write(inputs);
  const Difference second = Write(inputs);
  std::vector<Difference> malformed = {first, {0x08, 0xff, 0xff}, {0x08, 4, 0, 1, 0x10, 1}};
  malformed[0].push_back(0);
  for (size_t size = 1; size < first.size(); ++size)
    malformed.emplace_back(first.data(), first.data() + size);
  for (const Difference& difference : malformed) {
    ASSERT_TRUE(ReadsAs(first, inputs) && ReadsAs(second, inputs));
    EXPECT_EQ(reader_.Read(difference), nullptr);
    EXPECT_EQ(reader_.Read(second), nullptr);
  }
  EXPECT_EQ(reader_.Read({}), nullptr);
  EXPECT_EQ(reader_.Read(Difference{0x10}), nullptr);
}

}  // namespace
}  // namespace mirrorbus::test
