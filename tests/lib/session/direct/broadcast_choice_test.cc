#include "lib/session/direct/broadcast_choice.h"

#include <gmock/gmock.h>

namespace mirrorbus::client {
namespace {

using std::chrono::seconds;

TEST(BroadcastChoice, LeavesWhenPiecesStayLateAndReturnsAfterACalm) {
  BroadcastChoice choice;
  EXPECT_FALSE(choice.OnPiece(/*lateness=*/seconds(1), wire::Time(seconds(1))));
  EXPECT_TRUE(choice.OnPiece(seconds(1), wire::Time(seconds(2))));
  choice.OnNewPublisher();
  choice.Review(/*narrow=*/true, wire::Time(seconds(5)));
  choice.Review(false, wire::Time(seconds(14)));
  EXPECT_FALSE(choice.broadcast());
  choice.Review(false, wire::Time(seconds(15)));
  EXPECT_TRUE(choice.broadcast());
}

TEST(BroadcastChoice, ANewPublisherExplainsASilenceButNotANarrowLink) {
  for (const bool narrow : {false, true}) {
    BroadcastChoice choice;
    choice.OnSilence(wire::Time(seconds(1)));
    choice.Review(narrow, wire::Time(seconds(2)));
    choice.OnSilence(wire::Time(seconds(3)));
    EXPECT_FALSE(choice.broadcast());
    choice.OnNewPublisher();
    EXPECT_EQ(choice.broadcast(), !narrow);
  }
}

}  // namespace
}  // namespace mirrorbus::client
