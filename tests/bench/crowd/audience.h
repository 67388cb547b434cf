// What the crowds on mirrorbus share: counted buses, and many mirrors on one thread.
#pragma once

#include <algorithm>
#include <vector>

#include "mirrorbus/bus.h"
#include "tests/bench/crowd/crowd.h"
#include "tests/bench/crowd/ready_set.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/tapped_bus.h"

namespace mirrorbus::bench {

inline void RunCrowdBroker(const CrowdStage& stage) {
  Ours().run_relay({stage.endpoint, stage.endpoint});
}

inline Bus CountedBus(const CrowdStage& stage, Leg sent, Leg received) {
  return test::TappedBus(stage.endpoint, [&board = stage.board, sent, received](
                                             test::Direction way, const wire::Message& message) {
    board.Count(way == test::Direction::kSent ? sent : received,
                message.envelope.size() + message.piece.size());
  });
}

// Each mirror has a bus, and so a connection, of its own.
class Audience {
 public:
  explicit Audience(const CrowdStage& stage) : stage_(stage) {}

  // By default it connects to the broker itself.
  template <class T>
  void Add(std::string_view topic, const SubscribeOptions& options,
           const std::string& endpoint = "") {
    CrowdStage stage = stage_;
    if (!endpoint.empty()) stage.endpoint = endpoint;
    Bus bus = CountedBus(stage, kFromSubscribers, kToSubscribers);
    Mirror mirror = bus.Subscribe<T>(topic, options).value();
    mirror.OnCommit([&board = stage_.board](const CommitInfo&, bool) { ++board.frames; });
    ready_.Add(bus.fd(), members_.size());
    members_.push_back({std::move(bus), std::move(mirror)});
    deadlines_.emplace_back();
  }

  Mirror& mirror(size_t index) { return members_[index].mirror; }

  void Poll(size_t index) {
    Member& member = members_[index];
    member.bus.Poll();
    if (member.mirror.state() == MirrorState::kFailed) Check(member.mirror.status());
    deadlines_[index] = member.bus.NextDeadline();
  }

  // Polls the buses that have work, and waits for some no longer than `until`.
  void Step(Clock::time_point until = Clock::time_point::max()) {
    const Clock::time_point now = Clock::now();
    Clock::time_point next = std::min(until, now + kCheckEvery);
    for (size_t i = 0; i < members_.size(); ++i) {
      if (deadlines_[i] <= now) Poll(i);
      next = std::min(next, deadlines_[i]);
    }
    ready_.Wait(std::chrono::ceil<std::chrono::milliseconds>(std::max(next, now) - now),
                [this](size_t i) { Poll(i); });
  }

  void AwaitTick(uint64_t tick) {
    for (const Member& member : members_) {
      const Mirror& mirror = member.mirror;
      while (mirror.state() != MirrorState::kVerified || mirror.tiers().back().commit.tick < tick)
        Step();
    }
  }

 private:
  struct Member {
    Bus bus;
    Mirror mirror;
  };

  const CrowdStage& stage_;
  ReadySet ready_;
  std::vector<Member> members_;
  std::vector<Clock::time_point> deadlines_;
};

}  // namespace mirrorbus::bench
