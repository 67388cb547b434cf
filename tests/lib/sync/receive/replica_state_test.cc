// A replica's state chart, in full.
#include "lib/sync/receive/replica_state.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace mirrorbus::test {
namespace {

TEST(ReplicaState, EachEventLeadsFromEachStateToTheOneInTheTable) {
  using enum sync::ReplicaEvent;
  struct Row {
    sync::ReplicaEvent event;
    std::string sources;  // After offline, empty, serving and behind.
    std::string phases;   // After joining, repairing, live and refused.
  };
  const Row rows[] = {
      {kDisconnected, "offline offline offline offline", "joining repairing live refused"},
      {kOfferedNothing, "empty empty empty empty", "joining repairing live refused"},
      {kOfferedEpoch, "serving serving serving serving", "joining joining joining joining"},
      {kOfferedRefusedEpoch, "serving serving serving serving", "refused refused refused refused"},
      {kReplyTooOld, "offline empty behind behind", "joining repairing live refused"},
      {kReplyCurrent, "offline empty serving serving", "joining repairing live refused"},
      {kReplyApplied, "offline empty serving behind", "repairing repairing live refused"},
      {kFaultFound, "offline empty serving behind", "joining repairing repairing refused"},
      {kVerified, "offline empty serving serving", "live live live refused"},
      {kTypesRefused, "offline empty serving behind", "refused refused refused refused"},
  };
  for (const Row& row : rows) {
    const std::vector<std::string> sources = absl::StrSplit(row.sources, ' ');
    const std::vector<std::string> phases = absl::StrSplit(row.phases, ' ');
    for (int i = 0; i < 16; ++i) {
      const sync::ReplicaState from{static_cast<sync::SourceState>(i / 4),
                                    static_cast<sync::ReplicaPhase>(i % 4)};
      SCOPED_TRACE(testing::Message() << "event " << static_cast<int>(row.event) << " when "
                                      << NameOf(from.source) << " and " << NameOf(from.phase));
      const sync::ReplicaState to = NextState(from, row.event);
      EXPECT_EQ(NameOf(to.source), sources[i / 4]);
      EXPECT_EQ(NameOf(to.phase), phases[i % 4]);
    }
  }
}

}  // namespace
}  // namespace mirrorbus::test
