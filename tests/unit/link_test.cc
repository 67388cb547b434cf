// The sending side: windows, acks, timeouts and fairness.
#include "lib/sync/link/link.h"

#include <gtest/gtest.h>

#include <random>

#include "lib/wire/log_entry.h"
#include "tests/unit/origin.h"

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

struct Tap : wire::MessageSink {
  bool Send(const wire::Message& message) override {
    if (const fb::Piece* piece = wire::OpenEnvelope(message.envelope)->piece())
      channels.push_back(piece->channel());
    return true;
  }
  std::vector<uint32_t> channels;
};

TEST(Entries, ReadBackAsPackedAndEndAtTheLastWholeOne) {
  const std::vector<uint8_t> fields(200, 7);
  std::vector<uint8_t> packed;
  wire::LogEntry{.name = "game.Move"}.AppendTo(packed);
  const size_t first_end = packed.size();
  wire::LogEntry{.mutation = true, .name = "add", .fields = fields}.AppendTo(packed);
  EXPECT_EQ(std::string(packed.begin(), packed.begin() + first_end + 6),
            std::string("\x12game.Move\0\x07"
                        "add\xC8\x01",
                        17));
  for (size_t size = first_end; size <= packed.size(); ++size) {
    wire::Bytes rest = wire::Bytes(packed).first(size);
    wire::LogEntry entry;
    ASSERT_TRUE(entry.Read(rest));
    EXPECT_TRUE(!entry.mutation && entry.name == "game.Move" && entry.fields.empty());
    ASSERT_EQ(entry.Read(rest), size == packed.size());
    if (size != packed.size()) continue;
    EXPECT_TRUE(entry.mutation && entry.name == "add" && std::ranges::equal(entry.fields, fields));
    EXPECT_TRUE(rest.empty());
  }
}

TEST(Link, ALargeFrameNeitherStarvesAQuietTopicNorOverfillsTheLink) {
  Origin large;
  Origin quiet;
  std::string noise(8 << 20, 0);
  std::generate(noise.begin(), noise.end(), std::minstd_rand(1));
  large.table().Write(large.Put("a", 1), kVoxels, BytesOf(noise));
  large.Commit();
  quiet.Commit();
  Tap tap;
  sync::ReplicaSet replicas;
  sync::Link link(1, seconds(1), tap, "", replicas, {});
  link.AddSender(1, large.source, 1, {}).OnRequest(kJoin, 1, 0);
  link.AddSender(2, quiet.source, 1, {}).OnRequest(kJoin, 1, 0);
  link.WakeSender(1);
  link.WakeSender(2);
  link.Flush({});
  ASSERT_GT(tap.channels.size(), 2U);
  EXPECT_EQ(tap.channels[1], 2U);
  // Nothing is known of the path yet.
  EXPECT_GE(link.window().flight(), sync::SendWindow::kFirstBytes);
  EXPECT_LE(link.window().flight(), 2 * sync::SendWindow::kFirstBytes);
}

}  // namespace
}  // namespace mirrorbus::test
