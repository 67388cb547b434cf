// A link: sharing it among topics, and when its acks go.
#include "lib/sync/link/link.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/lib/origin.h"
#include "tests/support/unpacked_envelope.h"

namespace mirrorbus::test {
namespace {

struct Tap : wire::MessageSink {
  bool Send(const wire::Message& message) override {
    const fb::EnvelopeT& envelope = sent.emplace_back(UnpackedEnvelope(message));
    if (envelope.piece) channels.push_back(envelope.piece->channel());
    return true;
  }
  std::vector<fb::EnvelopeT> sent;
  std::vector<uint32_t> channels;
};

TEST(Link, ALargeFrameNeitherStarvesAQuietTopicNorOverfillsTheLink) {
  Origin large;
  Origin quiet;
  std::string noise(8 << 20, 0);
  std::generate(noise.begin(), noise.end(), std::minstd_rand(1));
  large.table().Write(large.Put("a", 1), kVoxels, BytesOf(noise));
  large.Commit();
  quiet.Commit();
  const sync::Request join{.id = 1, .kind = sync::RequestKind::kBaseline, .epoch = kEpoch};
  Tap tap;
  sync::ReplicaSet replicas;
  sync::Link link(1, std::chrono::seconds(1), tap, "", replicas, {});
  link.AddSender(1, large.source, 1, {}).OnRequest(join, 1, 0);
  link.AddSender(2, quiet.source, 1, {}).OnRequest(join, 1, 0);
  link.WakeSender(1);
  link.WakeSender(2);
  link.Flush({});
  ASSERT_GT(tap.channels.size(), 2U);
  EXPECT_EQ(tap.channels[1], 2U);
  // Nothing is known of the path yet.
  EXPECT_GE(link.window().flight(), sync::SendWindow::kFirstBytes);
  EXPECT_LE(link.window().flight(), 2 * sync::SendWindow::kFirstBytes);
}

class LinkAcks : public testing::Test {
 protected:
  static constexpr Duration kTick = std::chrono::milliseconds(33);

  // In each tick an input goes, and half a tick later a commit is verified.
  void Play(int ticks, uint64_t client) {
    for (int tick = 1; tick <= ticks; ++tick) {
      link_.Post(wire::Note(fb::InputsT{.channel = 1, .client = client}));
      const size_t before = tap_.sent.size();
      link_.Flush(now_ += kTick / 2);
      ASSERT_EQ(tap_.sent.size(), before + 1) << "an input never waits";
      replicas_.acks[1] = {kEpoch, static_cast<uint64_t>(tick), 0};
      link_.Flush(now_ += kTick / 2);
    }
  }

  sync::Time now_;
  Tap tap_;
  sync::ReplicaSet replicas_;
  sync::Link link_{1, std::chrono::hours(1), tap_, "", replicas_, now_};
};

TEST_F(LinkAcks, TheyGoWithAClientsSteadyInputsAndAloneOnceThoseStop) {
  Play(10, /*client=*/0);
  ASSERT_EQ(tap_.sent.size(), 11U) << "only the first ack goes alone";
  EXPECT_EQ(tap_.sent.back().acks.at(0).commit(), 9U);
  EXPECT_LE(link_.Deadline(), now_ + sync::kMostInputGap);
  link_.Flush(link_.Deadline());
  EXPECT_EQ(tap_.sent.back().acks.at(0).commit(), 10U);
}

TEST_F(LinkAcks, ThoseForAnAuthorityDoNotWaitForTheInputsThatItIsSent) {
  Play(10, /*client=*/5);
  EXPECT_EQ(tap_.sent.size(), 20U);
}

TEST_F(LinkAcks, OneForTheLastFrameLeavesNoTimerButTheHeartbeat) {
  Origin origin;
  origin.Commit();
  link_.AddSender(1, origin.source, 1, {});
  link_.WakeSender(1)->OnRequest({.id = 1, .kind = sync::RequestKind::kBaseline, .epoch = kEpoch},
                                 1, 0);
  link_.Flush(now_);
  const auto ack = [&] {
    const state::Head& head = origin.source.head();
    link_.WakeSender(1)->OnAck({head.epoch, head.commit, head.digest}, now_);
    link_.Flush(now_);
  };
  ack();
  origin.Commit();
  link_.WakeSender(1);
  link_.Flush(now_);
  EXPECT_LT(link_.Deadline(), now_ + std::chrono::seconds(1));
  ack();
  EXPECT_EQ(link_.Deadline(), now_ + std::chrono::hours(1));
}

TEST_F(LinkAcks, OneCountsOnlyIfTheLowBitsOfItsEpochAreTheSenders) {
  Origin origin;
  origin.Commit();
  const sync::Sender& sender = link_.AddSender(1, origin.source, 1, {});
  link_.WakeSender(1)->OnRequest({.id = 1, .kind = sync::RequestKind::kBaseline, .epoch = kEpoch},
                                 1, 0);
  link_.Flush(now_);
  for (const uint64_t epoch : {kEpoch ^ uint64_t{1} << 31, uint64_t{kEpoch}}) {
    fb::EnvelopeT control;
    control.acks.emplace_back(1, epoch, 1, origin.source.head().digest);
    wire::EnvelopeWriter writer;
    wire::EnvelopeReader reader;
    const wire::Message message{.envelope = writer.WriteControl(control)};
    sync::Link::Handler ignored;
    link_.Receive(*reader.Open(message), message, now_, ignored);
    EXPECT_EQ(sender.confirmed(), epoch == kEpoch ? 1U : 0U);
  }
}

}  // namespace
}  // namespace mirrorbus::test
