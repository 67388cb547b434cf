// A sender: its window, acks and timeouts.
#include "lib/sync/send/sender.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

using std::chrono::seconds;
using sync::Sender;

const sync::Request kJoin{.id = 1, .kind = sync::RequestKind::kBaseline, .epoch = kEpoch};

class SenderTest : public testing::Test {
 protected:
  SenderTest() {
    origin_.Commit();
    sender_.OnRequest(kJoin, 1, 0);
    Drain();
    sender_.OnAck(Head(), now_);
  }
  sync::Position Head() {
    return {kEpoch, origin_.store().head.commit, origin_.store().head.digest};
  }
  void Tick() {
    origin_.Put("a", origin_.store().head.commit);
    origin_.Commit();
  }
  std::vector<wire::Frame> Drain() {
    std::vector<wire::Frame> frames;
    while (const auto piece =
               sender_.Next({.now = now_, .message = sent_ + 1, .round_trip = round_trip_})) {
      frames.push_back(wire::OpenFrame(piece->bytes).value());
      ++sent_;
    }
    return frames;
  }

  Origin origin_;
  Sender sender_{origin_.source, 1, {}};
  wire::Time now_ = wire::Time() + std::chrono::hours(1);
  uint64_t sent_ = 0;
  Duration round_trip_{};
};

TEST_F(SenderTest, AShutWindowQueuesNothingAndOpensWithOneDelta) {
  size_t frames = 0;
  sync::Position last;
  for (int tick = 0; tick < 200; ++tick) {
    Tick();
    if (Drain().empty()) continue;
    ++frames;
    last = Head();
  }
  EXPECT_EQ(frames, Sender::kWindowFrames);
  ASSERT_TRUE(sender_.OnAck(last, now_));
  const std::vector<wire::Frame> after = Drain();
  ASSERT_EQ(after.size(), 1U);
  EXPECT_EQ(after[0].base, last.commit);
  EXPECT_EQ(after[0].head.commit, Head().commit);
  EXPECT_EQ(sender_.counters().conflated, 200 - Sender::kWindowFrames - 1);
}

TEST_F(SenderTest, AHoldDelaysOnlyTheCommitsAfterItsOwn) {
  const wire::Time until = now_ + std::chrono::milliseconds(10);
  for (int hold = 0; hold < 2; ++hold) {
    Tick();
    sender_.HoldPushesAfter(Head().commit, until);
    EXPECT_EQ(Drain().size(), 1U);
    Tick();
    EXPECT_TRUE(Drain().empty());
  }
  EXPECT_EQ(sender_.Deadline(), until);
  now_ = until;
  EXPECT_EQ(Drain().size(), 1U);
}

TEST_F(SenderTest, OnlyATrueAckOfThisEpochMovesTheBaseline) {
  Tick();
  Drain();
  EXPECT_TRUE(sender_.OnAck({kEpoch + 1, 2, Head().digest}, now_));
  EXPECT_FALSE(sender_.OnAck({kEpoch, 2, Head().digest + 1}, now_));
  EXPECT_EQ(sender_.oldest_base(), 1U);
  EXPECT_TRUE(sender_.OnAck(Head(), now_));
  EXPECT_EQ(sender_.oldest_base(), 2U);
}

TEST_F(SenderTest, AMissingAckAsksForOneAndSendsNoFrameAgain) {
  round_trip_ = seconds(3);
  Tick();
  Drain();
  EXPECT_GT(sender_.Deadline() - now_, round_trip_);
  EXPECT_FALSE(sender_.OnTimer(now_ + round_trip_));
  EXPECT_TRUE(sender_.OnTimer(now_ = sender_.Deadline()));
  EXPECT_TRUE(Drain().empty());
}

TEST_F(SenderTest, ARequestIsAnsweredAgainOnlyOnceItsAnswerIsKnownToBeLost) {
  sender_.OnRequest(kJoin, 2, /*seen=*/sent_ - 1);
  EXPECT_TRUE(Drain().empty());
  sender_.OnRequest(kJoin, 3, /*seen=*/sent_);
  EXPECT_EQ(Drain().size(), 1U);
  EXPECT_EQ(sender_.counters().resends, 1U);
}

TEST(Sender, AfterALargeFrameItsBaseOutlastsAHistoryThatOverflows) {
  Origin origin(/*history_bytes=*/4096);
  std::string noise(2 * wire::kPieceBytes, 0);
  std::generate(noise.begin(), noise.end(), std::minstd_rand(1));
  origin.Commit();
  Sender sender(origin.source, 1, {});
  sender.OnRequest(kJoin, 1, 0);
  ASSERT_TRUE(sender.Next({}));
  origin.table().Write(origin.Put("large", 1), kVoxels, BytesOf(noise));
  origin.Commit();
  while (sender.Next({})) {
  }
  for (uint16_t hp = 0; hp < 1000; ++hp) {
    origin.Put("small", hp);
    origin.Commit();
  }
  EXPECT_EQ(wire::OpenFrame(sender.Next({}).value().bytes).value().kind, wire::FrameKind::kDelta);
}

}  // namespace
}  // namespace mirrorbus::test
