// A sender's state chart, in full.
#include "lib/sync/send/sender_state.h"

#include <gtest/gtest.h>

#include <string>

namespace mirrorbus::test {
namespace {

TEST(SenderState, EachEventLeadsFromEachStateToTheOneInTheTable) {
  using enum sync::SenderEvent;
  using enum sync::SenderState;
  const auto next_states = [](sync::SenderEvent event) {
    std::string names;
    for (const sync::SenderState from : {kNew, kStreaming, kClosing, kLive})
      names.append(names.empty() ? "" : " ").append(NameOf(NextState(from, event)));
    return names;
  };
  EXPECT_EQ(next_states(kSentPart), "streaming streaming streaming streaming");
  EXPECT_EQ(next_states(kSentClosing), "closing closing closing closing");
  EXPECT_EQ(next_states(kSentComplete), "live live live live");
  EXPECT_EQ(next_states(kAckedBusy), "new streaming live live");
  EXPECT_EQ(next_states(kAckedIdle), "live live live live");
}

}  // namespace
}  // namespace mirrorbus::test
