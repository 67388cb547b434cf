// Effects reach the session that they name, and no later one in its slot.
#include "brokers/sessions/session_port.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

struct DiscardingSink : wire::MessageSink {
  bool Send(const wire::Message&) override { return true; }
};

TEST(SessionPort, AnEffectForASessionThatHasGoneMissesTheNextInItsSlot) {
  BrokerContext context{.id = 1, .offloaders = sync::OffloaderSet(nullptr, 0)};
  DiscardingSink sink;
  SessionQueues queues;
  RefusalLog refusals(context);
  ClientSession gone({"a"}, 1, std::chrono::seconds(1), sink, queues, refusals, Time());
  ClientSession next({"b"}, 2, std::chrono::seconds(1), sink, queues, refusals, Time());
  SessionPort port;
  port.Add(gone);
  port.effects.Post(SessionChannel{&gone, 5}, fb::RecheckT{});
  port.Remove(gone);
  port.Add(next);
  ASSERT_EQ(next.slot, gone.slot);
  port.effects.Add(SessionChannel{&next, 5}, effect::ReopenRequest{"t"});
  port.ApplyEffects();
  EXPECT_EQ(next.link.notes_unread(), 1U);
  EXPECT_EQ(next.recalled.at(5), "t");
  EXPECT_EQ(queues.woken, std::vector{&next});
  EXPECT_TRUE(port.effects.pending.empty());
}

}  // namespace
}  // namespace mirrorbus::broker
