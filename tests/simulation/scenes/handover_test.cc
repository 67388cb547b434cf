// Back ends that serve one prefix, as the manual shows, hand their documents over.
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

class Handover : public Scene {
 protected:
  struct BackEnd {
    explicit BackEnd(Program& own) : program(own), service(own.bus.Serve("doc/").value()) {
      service.OnDemand([this](const std::string& topic, bool wanted) {
        if (!wanted) return void(open.erase(topic));
        const PublishOptions options{.authority = true, .maps = true, .auto_commit = true};
        Publisher& document =
            open.emplace(topic, program.bus.Publish<::sim::Unit>(topic, options).value())
                .first->second;
        document.OnState([this](PublisherState state) { states.push_back(state); });
      });
    }

    Program& program;
    Service service;
    std::map<std::string, Publisher> open;
    std::vector<PublisherState> states;
  };

  Handover() {
    net_.disk.emplace();
    net_.StartBroker({});
    old_.emplace(Start());
    RunFor(std::chrono::seconds(1));
    page_ = Start().bus.Subscribe<::sim::Unit>("doc/1", {.maps = true}).value();
    ExpectAWriteConfirmed();
  }

  void ExpectAWriteConfirmed(Duration most = std::chrono::seconds(2)) {
    const SharedMap map = page_->Map("m").value();
    ASSERT_TRUE(map.Increment("n").ok());
    ++writes_;
    EXPECT_TRUE(RunUntil([this] { return page_->pending_mutations() == 0; }, most));
    EXPECT_EQ(map.Get("n"), MapValue(writes_));
  }
  void StartNew() {
    new_.emplace(Start());
    ASSERT_TRUE(RunUntil([this] { return !new_->states.empty(); }));
  }

  std::optional<BackEnd> old_;
  std::optional<BackEnd> new_;
  std::optional<Mirror> page_;
  int64_t writes_ = 0;
};

TEST_F(Handover, NewBackEndStartsBeforeTheOldOneStops) {
  StartNew();
  ExpectAWriteConfirmed();
  EXPECT_EQ(new_->states, std::vector{PublisherState::kStandby});
  old_.reset();
  ExpectAWriteConfirmed();
  EXPECT_EQ(new_->states.back(), PublisherState::kLive);
}

TEST_F(Handover, OldBackEndStopsFirst) {
  old_.reset();
  StartNew();
  ExpectAWriteConfirmed();
  EXPECT_EQ(new_->states, std::vector{PublisherState::kLive});
}

TEST_F(Handover, OldBackEndIsKilled) {
  StartNew();
  old_->program.Kill(/*closed=*/true);
  ExpectAWriteConfirmed();
}

TEST_F(Handover, NewBackEndIsRolledBack) {
  StartNew();
  new_.reset();
  ExpectAWriteConfirmed();
  EXPECT_EQ(old_->states, std::vector{PublisherState::kLive});
}

TEST_F(Handover, ABackEndThatHungAndWasSupersededStandsByAgain) {
  StartNew();
  old_->program.frozen = true;
  ExpectAWriteConfirmed(std::chrono::seconds(12));
  old_->program.frozen = false;
  ASSERT_TRUE(RunUntil([this] { return old_->states.back() == PublisherState::kStandby; }));
  EXPECT_EQ(old_->states.at(old_->states.size() - 2), PublisherState::kFailed);
  new_.reset();
  ExpectAWriteConfirmed();
}

TEST_F(Handover, OnlyTopicsUnderThePrefixStandByUnasked) {
  Bus& bus = old_->program.bus;
  const Publisher holder = bus.Publish<::sim::Unit>("other").value();
  const Publisher outside = bus.Publish<::sim::Unit>("other").value();
  const Publisher asked = bus.Publish<::sim::Unit>("doc/1", {.if_taken = IfTaken::kFail}).value();
  RunFor(std::chrono::seconds(1));
  EXPECT_TRUE(absl::IsAlreadyExists(outside.status()));
  EXPECT_TRUE(absl::IsAlreadyExists(asked.status()));
}

}  // namespace
}  // namespace mirrorbus::sim
