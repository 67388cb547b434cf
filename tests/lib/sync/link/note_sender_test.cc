// Notes on a link: their order, their fragments and their repeats.
#include <gtest/gtest.h>

#include <random>

#include "lib/sync/link/note_receiver.h"
#include "lib/sync/link/note_sender.h"

namespace mirrorbus::test {
namespace {

class Notes : public testing::Test {
 protected:
  static constexpr size_t kBudget = 1000;
  // A note's channel, and the size of its entries or cells.
  using Arrivals = std::vector<std::pair<uint32_t, size_t>>;

  void PostInputs(uint32_t channel, size_t bytes) {
    sender_.Post(
        wire::Note(fb::InputsT{.channel = channel, .entries = std::vector<uint8_t>(bytes)}));
  }
  // One envelope, and the ack of the last one to arrive.
  void Exchange(bool lost = false) {
    fb::EnvelopeT envelope;
    ++message_;
    if (sender_.ready()) sender_.Lend(envelope, kBudget, message_);
    const std::span<const uint8_t> bytes = writer_.WriteControl(envelope);
    sender_.TakeBack(envelope);
    bytes_sent_ += bytes.size();
    EXPECT_LE(bytes.size(), 2 * kBudget);
    if (lost) return;
    receiver_.Receive(*reader_.Open({.envelope = bytes}), [this](const fb::Note& note) {
      if (const fb::Inputs* inputs = note.body_as_Inputs()) {
        arrived_.emplace_back(inputs->channel(), inputs->entries()->size());
      } else if (const fb::View* view = note.body_as_View()) {
        arrived_.emplace_back(view->channel(), view->cells()->size());
      } else {
        arrived_.emplace_back(note.body_as_Close()->channel(), 0);
      }
    });
    sender_.OnAck(receiver_.taken(), message_);
  }
  void Drain() {
    for (int i = 0; i < 1000 && sender_.size() != 0; ++i) Exchange();
  }

  sync::NoteSender sender_;
  sync::NoteReceiver receiver_;
  wire::EnvelopeWriter writer_;
  wire::EnvelopeReader reader_;
  uint64_t message_ = 0;
  size_t bytes_sent_ = 0;
  Arrivals arrived_;
};

TEST_F(Notes, ALargeOneGoesOnceAndHoldsUpOnlyItsOwnChannel) {
  PostInputs(1, 50'000);
  sender_.Post(wire::Note(fb::CloseT{.channel = 1}));
  sender_.Post(wire::Note(fb::CloseT{.channel = 3}));
  PostInputs(2, 10);
  Drain();
  EXPECT_EQ(arrived_, (Arrivals{{3, 0}, {2, 10}, {1, 50'000}, {1, 0}}));
  EXPECT_LE(bytes_sent_, 60'000U);
  EXPECT_EQ(sender_.bytes(), 0U);
}

TEST_F(Notes, ALargeOneThatIsNotBulkHoldsUpOtherChannels) {
  sender_.Post(wire::Note(fb::ViewT{.channel = 1, .cells = std::vector<uint64_t>(5000)}));
  sender_.Post(wire::Note(fb::CloseT{.channel = 2}));
  Drain();
  EXPECT_EQ(arrived_, (Arrivals{{1, 5000}, {2, 0}}));
}

TEST_F(Notes, EachChannelGetsItsOwnOnceAndInOrderThroughLoss) {
  std::minstd_rand random(1);
  Arrivals posted;
  for (int i = 0; i < 300; ++i) {
    posted.emplace_back(1 + random() % 3, 1 + random() % (i % 5 == 0 ? 5000 : 50));
    PostInputs(posted.back().first, posted.back().second);
    Exchange(/*lost=*/random() % 4 == 0);
  }
  Drain();
  std::ranges::stable_sort(posted, {}, &Arrivals::value_type::first);
  std::ranges::stable_sort(arrived_, {}, &Arrivals::value_type::first);
  EXPECT_EQ(arrived_, posted);
}

TEST_F(Notes, OneOverTheReceiversLimitIsRefusedBeforeItIsWhole) {
  receiver_.max_note_bytes = 4000;
  PostInputs(1, 50'000);
  for (int i = 0; i < 5; ++i) Exchange();
  EXPECT_GT(receiver_.oversized(), 4000U);
  Drain();
  EXPECT_TRUE(arrived_.empty());
}

}  // namespace
}  // namespace mirrorbus::test
