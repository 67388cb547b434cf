// One client of a crowd, behind a narrow link, and how old its tiers are.
#pragma once

#include <chrono>
#include <vector>

#include "mirrorbus/mirror.h"
#include "tests/bench/crowd/crowd.h"
#include "tests/bench/figure.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::bench {

// Ages are by the machine's own wall clock, which the publisher shares, and not by the mirror's
// estimate. Every millisecond counts alike, however far apart the frames are.
class NarrowClient {
 public:
  NarrowClient(const std::string& broker, std::chrono::milliseconds round_trip) : proxy_(broker) {
    proxy_.Throttle(kNarrowBytesPerSecond);
    proxy_.Delay(round_trip);
  }

  std::string endpoint() const { return proxy_.endpoint(); }

  void Follow(Mirror& mirror) {
    mirror.OnCommit([this, &mirror](const CommitInfo&, bool verified) {
      const std::vector<TierStatus> tiers = mirror.tiers();
      if (verified)
        arrivals_.push_back(
            {WallClock::now(), tiers.front().commit.time, tiers.back().commit.time});
    });
  }

  void Start() {
    start_ = WallClock::now();
    bytes_before_ = proxy_.bytes_to_clients();
  }

  NarrowClientOutcome Finish() const {
    const WallClock::time_point end = WallClock::now();
    std::vector<double> first;
    std::vector<double> last;
    size_t shown = 0;
    for (auto now = start_; now < end; now += std::chrono::milliseconds(1)) {
      while (shown + 1 < arrivals_.size() && arrivals_[shown + 1].at <= now) ++shown;
      first.push_back(Seconds(now - arrivals_.at(shown).first_tier));
      last.push_back(Seconds(now - arrivals_.at(shown).last_tier));
    }
    const auto bytes = static_cast<double>(proxy_.bytes_to_clients() - bytes_before_);
    return {Median(first), Median(last), bytes / Seconds(end - start_) / kNarrowBytesPerSecond};
  }

 private:
  using WallClock = std::chrono::system_clock;
  struct Arrival {
    WallClock::time_point at;
    PublisherTime first_tier;
    PublisherTime last_tier;
  };

  test::TcpProxy proxy_;
  std::vector<Arrival> arrivals_;
  WallClock::time_point start_;
  uint64_t bytes_before_ = 0;
};

}  // namespace mirrorbus::bench
