// A link: sharing it among topics.
#include "lib/sync/link/link.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

struct Tap : wire::MessageSink {
  bool Send(const wire::Message& message) override {
    if (const fb::Piece* piece = wire::OpenEnvelope(message.envelope)->piece())
      channels.push_back(piece->channel());
    return true;
  }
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

}  // namespace
}  // namespace mirrorbus::test
