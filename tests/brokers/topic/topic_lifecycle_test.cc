#include "brokers/topic/topic_lifecycle.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

class Lifecycle : public testing::Test {
 protected:
  using State = TopicLifecycle::State;

  Lifecycle() {
    options_.unload_after = std::chrono::seconds(10);
    options_.keep_abandoned = std::chrono::seconds(100);
  }
  static wire::Time Second(int second) {
    return wire::Time() + std::chrono::seconds(1000 + second);
  }
  State At(int second) {
    return lifecycle_.Advance(facts_, options_, Second(second), [this] { return vacant_; });
  }

  BrokerOptions options_;
  TopicLifecycle lifecycle_;
  TopicLifecycle::Facts facts_{.at_rest = true, .has_state = true, .exists = true};
  bool vacant_ = false;
};

TEST_F(Lifecycle, AStoredTopicIsUnloadedOnceItHasBeenUnusedWithoutABreak) {
  facts_.stored = true;
  EXPECT_EQ(At(0), State::kIdle);
  facts_.in_use = true;
  EXPECT_EQ(At(20), State::kInUse);
  facts_.in_use = false;
  EXPECT_EQ(At(21), State::kIdle);
  EXPECT_EQ(At(30), State::kIdle);
  EXPECT_EQ(At(31), State::kUnloadable);
  EXPECT_EQ(At(1000), State::kUnloadable);
}

TEST_F(Lifecycle, ATopicThatIsNotStoredStaysUntilItIsAbandoned) {
  EXPECT_EQ(At(0), State::kIdle);
  EXPECT_EQ(At(99), State::kIdle);
  EXPECT_EQ(At(100), State::kAbandoned);
}

TEST_F(Lifecycle, AVacantTopicIsErasedAndThenUnloaded) {
  facts_.stored = vacant_ = true;
  EXPECT_EQ(At(0), State::kIdle);
  EXPECT_EQ(At(10), State::kVacant);
  facts_.at_rest = false;
  EXPECT_EQ(At(10), State::kWindingDown);
  facts_ = {.at_rest = true};
  vacant_ = false;
  EXPECT_EQ(At(11), State::kUnloadable);
}

TEST_F(Lifecycle, ANameWithNothingBehindItGoesAtOnce) {
  facts_ = {.at_rest = true};
  EXPECT_EQ(At(0), State::kUnloadable);
}

TEST_F(Lifecycle, InAClusterItStaysBrieflyAndWhileAClientIsAwaited) {
  facts_ = {.at_rest = true, .movable = true};
  EXPECT_EQ(At(0), State::kIdle);
  EXPECT_EQ(At(1), State::kUnloadable);
  lifecycle_.AwaitClientUntil(Second(5));
  EXPECT_EQ(At(4), State::kIdle);
  EXPECT_EQ(At(5), State::kUnloadable);
}

TEST_F(Lifecycle, ARemoteTopicIsUnloadedButNeverErased) {
  facts_.remote = vacant_ = true;
  EXPECT_EQ(At(0), State::kIdle);
  EXPECT_EQ(At(9), State::kIdle);
  facts_.has_state = false;
  EXPECT_EQ(At(9), State::kUnloadable);
  facts_.has_state = true;
  EXPECT_EQ(At(100), State::kUnloadable);
}

TEST_F(Lifecycle, AMapHostStaysLongerWhileItsLobbyHasClients) {
  facts_.hosted = facts_.has_clients = true;
  EXPECT_EQ(At(0), State::kWindingDown);
  EXPECT_EQ(At(59), State::kWindingDown);
  facts_.has_clients = false;
  EXPECT_EQ(At(59), State::kHostExpired);
  facts_.has_clients = true;
  EXPECT_EQ(At(60), State::kHostExpired);
}

}  // namespace
}  // namespace mirrorbus::broker
