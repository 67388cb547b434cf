#include "lib/session/publish_request.h"

#include <gmock/gmock.h>

#include "lib/wire/envelope.h"

namespace mirrorbus::client {
namespace {

TEST(PublishRequest, StartsFromTheStateThatItsOptionsImply) {
  const auto initial = [](const PublishOptions& options, bool continue_stored = false) {
    return PublishRequest{{}, options, continue_stored}.initial_state();
  };
  EXPECT_EQ(initial({}), InitialState::kEmpty);
  EXPECT_EQ(initial({.take_over = true}), InitialState::kTakeOver);
  EXPECT_EQ(initial({.durable = true}), InitialState::kTakeOver);
  EXPECT_EQ(initial({.authority = true, .maps = true}), InitialState::kTakeOver);
  EXPECT_EQ(initial({}, /*continue_stored=*/true), InitialState::kTakeOverIfStored);
  EXPECT_EQ(initial({.durable = true, .overwrite = true}, true), InitialState::kEmpty);
}

TEST(PublishRequest, ReplacesAndOverwritesOnlyUntilThatHasSucceeded) {
  const PublishRequest request{.options = {.if_taken = IfTaken::kReplace, .overwrite = true}};
  const fb::PublishT first = PublishNote(request, {}, {});
  EXPECT_EQ(first.if_taken, fb::IfTaken::Replace);
  EXPECT_FALSE(first.held);
  const fb::PublishT again = PublishNote(request, {.granted = true}, {});
  EXPECT_EQ(again.if_taken, fb::IfTaken::Fail);
  EXPECT_TRUE(again.held && again.overwrite);
  EXPECT_FALSE(PublishNote(request, {.granted = true, .confirmed = true}, {}).overwrite);
}

TEST(PublishRequest, ARestoredTopicKeepsItsShapeWithNoAuthority) {
  const PublishRequest request{.restored = {.authority = true, .claimed = true, .admits = true}};
  const fb::PublishT note = PublishNote(request, {}, {});
  EXPECT_TRUE(request.shape().authority && note.claimed && note.admits);
  EXPECT_FALSE(note.authority);
}

}  // namespace
}  // namespace mirrorbus::client
