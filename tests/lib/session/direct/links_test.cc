// The limits on a direct bus's links.
#include <gtest/gtest.h>

#include "lib/session/direct/publisher_links.h"
#include "lib/session/direct/subscriber_links.h"

namespace mirrorbus::client {
namespace {

struct DirectLinks : testing::Test, wire::MessageSink {
  bool Send(const wire::Message&) override { return true; }

  const Duration heartbeat = std::chrono::seconds(1);
  const wire::Time start = wire::Time() + std::chrono::hours(1);
  const wire::Time all_forgotten = start + sync::kTransferLife + heartbeat;
  sync::ReplicaSet replicas;
};

TEST_F(DirectLinks, APublisherCountsTheMessagesOfSubscribersThatItHasNoRoomFor) {
  SubscriberLinks links(1, heartbeat, *this, replicas);
  wire::EnvelopeWriter writer;
  wire::EnvelopeReader reader;
  const auto receive = [&](uint64_t subscriber, wire::Time now) {
    fb::EnvelopeT control;
    control.version = wire::kVersion;
    control.session = subscriber;
    control.publisher = 1;
    const wire::Message message{.envelope = writer.WriteControl(control)};
    return links.Receive(
        *reader.Open(message), message,
        [](std::string_view) -> sync::TopicSource* { return nullptr; }, now);
  };
  constexpr uint64_t kLast = SubscriberLinks::kMaxLinks;
  for (uint64_t subscriber = 1; subscriber <= kLast; ++subscriber)
    ASSERT_TRUE(receive(subscriber, start));
  EXPECT_FALSE(receive(kLast + 1, start));
  EXPECT_FALSE(receive(kLast + 1, start));
  EXPECT_TRUE(receive(kLast, start));
  EXPECT_EQ(replicas.link_stats.links_refused, 2U);
  links.Flush(all_forgotten);
  EXPECT_TRUE(receive(kLast + 1, all_forgotten));
  EXPECT_EQ(replicas.link_stats.links_refused, 2U);
}

TEST_F(DirectLinks, ASubscriberCountsThePublishersThatItHasNoRoomFor) {
  PublisherLinks links(1, heartbeat, *this, replicas);
  constexpr uint64_t kLast = PublisherLinks::kMaxLinks;
  for (uint64_t publisher = 1; publisher <= kLast; ++publisher)
    ASSERT_NE(links.Add(publisher, start), nullptr);
  EXPECT_EQ(links.Add(kLast + 1, start), nullptr);
  EXPECT_EQ(replicas.link_stats.links_refused, 1U);
  links.Flush(all_forgotten);
  EXPECT_NE(links.Add(kLast + 1, all_forgotten), nullptr);
  EXPECT_EQ(replicas.link_stats.links_refused, 1U);
}

}  // namespace
}  // namespace mirrorbus::client
