// A replica's state chart, in full.
#include "lib/sync/receive/replica_state.h"

#include <gtest/gtest.h>

namespace mirrorbus::test {
namespace {

TEST(ReplicaState, EachEventLeadsFromEachStateToTheOneInTheTable) {
  using enum sync::ReplicaEvent;
  using enum sync::ReplicaPhase;
  using enum sync::SourceState;
  struct Row {
    sync::ReplicaEvent event;
    sync::SourceState sources[4];  // After offline, empty, serving and behind.
    sync::ReplicaPhase phases[4];  // After joining, repairing, live and refused.
  };
  const Row rows[] = {
      {kDisconnected,
       {kOffline, kOffline, kOffline, kOffline},
       {kJoining, kRepairing, kLive, kRefused}},
      {kOfferedNothing, {kEmpty, kEmpty, kEmpty, kEmpty}, {kJoining, kRepairing, kLive, kRefused}},
      {kOfferedEpoch,
       {kServing, kServing, kServing, kServing},
       {kJoining, kJoining, kJoining, kJoining}},
      {kOfferedRefusedEpoch,
       {kServing, kServing, kServing, kServing},
       {kRefused, kRefused, kRefused, kRefused}},
      {kReplyTooOld, {kOffline, kEmpty, kBehind, kBehind}, {kJoining, kRepairing, kLive, kRefused}},
      {kReplyCurrent,
       {kOffline, kEmpty, kServing, kServing},
       {kJoining, kRepairing, kLive, kRefused}},
      {kReplyApplied,
       {kOffline, kEmpty, kServing, kBehind},
       {kRepairing, kRepairing, kLive, kRefused}},
      {kFaultFound,
       {kOffline, kEmpty, kServing, kBehind},
       {kJoining, kRepairing, kRepairing, kRefused}},
      {kVerified, {kOffline, kEmpty, kServing, kServing}, {kLive, kLive, kLive, kRefused}},
      {kTypesRefused,
       {kOffline, kEmpty, kServing, kBehind},
       {kRefused, kRefused, kRefused, kRefused}},
  };
  for (const Row& row : rows) {
    for (int i = 0; i < 16; ++i) {
      const sync::ReplicaState from{static_cast<sync::SourceState>(i / 4),
                                    static_cast<sync::ReplicaPhase>(i % 4)};
      const sync::ReplicaState to{row.sources[i / 4], row.phases[i % 4]};
      EXPECT_EQ(NextState(from, row.event), to)
          << "event " << static_cast<int>(row.event) << " from source " << i / 4 << " and phase "
          << i % 4;
    }
  }
}

}  // namespace
}  // namespace mirrorbus::test
