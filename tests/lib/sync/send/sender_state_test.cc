// A sender's state chart, in full.
#include "lib/sync/send/sender_state.h"

#include <gtest/gtest.h>

#include <vector>

namespace mirrorbus::test {
namespace {

TEST(SenderState, EachEventLeadsFromEachStateToTheOneInTheTable) {
  using enum sync::SenderEvent;
  using enum sync::SenderState;
  const auto next_states = [](sync::SenderEvent event) {
    return std::vector{NextState(kNew, event), NextState(kStreaming, event),
                       NextState(kClosing, event), NextState(kLive, event)};
  };
  EXPECT_EQ(next_states(kSentPart), (std::vector{kStreaming, kStreaming, kStreaming, kStreaming}));
  EXPECT_EQ(next_states(kSentClosing), (std::vector{kClosing, kClosing, kClosing, kClosing}));
  EXPECT_EQ(next_states(kSentComplete), (std::vector{kLive, kLive, kLive, kLive}));
  EXPECT_EQ(next_states(kAckedBusy), (std::vector{kNew, kStreaming, kLive, kLive}));
  EXPECT_EQ(next_states(kAckedIdle), (std::vector{kLive, kLive, kLive, kLive}));
}

}  // namespace
}  // namespace mirrorbus::test
