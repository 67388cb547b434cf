#include "lib/authority/client_presence.h"

#include <gmock/gmock.h>

namespace mirrorbus::client {
namespace {

using std::chrono::seconds;

TEST(ClientPresence, StaysInTheLobbyUntilItsEarliestGraceTimeEnds) {
  const wire::Time start(seconds(100));
  ClientPresence presence;
  EXPECT_EQ(presence.NextStep(/*in_lobby=*/false, false, start), LobbyStep::kEnter);
  presence.Disconnect(start + seconds(10));
  presence.Disconnect(start + seconds(20));
  EXPECT_EQ(presence.NextStep(true, false, start + seconds(9)), LobbyStep::kWaitInGrace);
  EXPECT_EQ(presence.NextStep(true, false, start + seconds(10)), LobbyStep::kLeave);
  EXPECT_EQ(presence.NextStep(/*in_lobby=*/false, false, start), LobbyStep::kLeave);
}

TEST(ClientPresence, OutlastsAMutationThatHasStarted) {
  ClientPresence presence;
  presence.Disconnect(wire::Time(seconds(1)));
  EXPECT_EQ(presence.NextStep(true, /*mutation_started=*/true, wire::Time(seconds(2))),
            LobbyStep::kWaitForMutation);
}

TEST(ClientPresence, EndsOnlyTheRecordThatItsClientNamed) {
  EXPECT_FALSE(ClientPresence{.opener = 7}.HasEnded(5, 7));
  const ClientPresence knew_its_log{.opener = 7, .ended_log = 5};
  EXPECT_TRUE(knew_its_log.HasEnded(5, 7));
  EXPECT_FALSE(knew_its_log.HasEnded(6, 7));
  const ClientPresence knew_no_log{.opener = 7, .ended_log = 0};
  EXPECT_TRUE(knew_no_log.HasEnded(5, 7));
  EXPECT_FALSE(knew_no_log.HasEnded(5, 8));
}

}  // namespace
}  // namespace mirrorbus::client
