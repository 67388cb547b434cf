// Follows a trial through a system's subscriber, and reports each tick to the publisher.
#include <sys/eventfd.h>
#include <unistd.h>

#include <optional>
#include <stdexcept>

#include "tests/bench/figure.h"
#include "tests/bench/roles/board.h"
#include "tests/support/child_process.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::bench {
namespace {

class Follower {
 public:
  Follower(const Stage& stage, size_t index)
      : stage_(stage),
        trial_(stage.trial),
        progress_(stage.subscribers[index]),
        first_(index == 0) {
    if (trial_.count_bytes) proxy_.emplace(stage.endpoints.subscribers);
  }

  void Run() {
    Outcome unused;
    Outcome& outcome = first_ ? stage_.board.outcome : unused;
    const auto resident = static_cast<double>(test::ResidentBytes(getpid()));
    const Clock::time_point start = Clock::now();
    const std::unique_ptr<Sink> sink = trial_.system.subscribe(
        proxy_ ? proxy_->endpoint() : stage_.endpoints.subscribers, trial_.wiring,
        [this](uint64_t tick, uint64_t bytes) { Arrived(tick, bytes); });
    while (progress_.tick == 0) sink->Poll(kIdleWait);
    outcome.join_seconds = Seconds(Clock::now() - start);
    outcome.join_bytes = TcpBytes();
    if (trial_.probe) {
      trial_.probe(*sink);
      outcome.probe_bytes = TcpBytes() - outcome.join_bytes;
    }

    progress_.pid = getpid();
    // A crowd that looked as often would fill the machine with wake-ups.
    const auto wait = kIdleWait * static_cast<int>(1 + trial_.subscribers / 20);
    while (!stage_.board.finished) sink->Poll(wait);
    // Before the comparison, which pages in the publisher's entities.
    outcome.resident_bytes = static_cast<double>(test::ResidentBytes(getpid())) - resident;
    if (!sink->Holds(stage_.final_entities)) {
      throw std::runtime_error("a subscriber's entities differ from the publisher's");
    }
  }

 private:
  void Arrived(uint64_t tick, uint64_t bytes) {
    const uint64_t previous = progress_.tick;
    if (tick <= previous) return;
    if (first_ && trial_.period > Clock::duration::zero()) {
      const Clock::time_point now = Clock::now();
      for (uint64_t t = previous + 1; t <= tick; ++t) stage_.board.arrived.at(t) = now;
    }
    // A frame that spans several ticks counts for none of them.
    if (tick == previous + 1) ++progress_.own_frames;
    progress_.frame_bytes += bytes;
    if (proxy_) {
      progress_.bytes_in = proxy_->bytes_to_clients();
      progress_.bytes_out = proxy_->bytes_to_server();
    }
    progress_.tick = tick;

    uint64_t awaited = stage_.board.awaited_tick;
    if (awaited != 0 && tick >= awaited && stage_.SlowestTick() >= awaited &&
        stage_.board.awaited_tick.compare_exchange_strong(awaited, 0)) {
      eventfd_write(stage_.wake_fd, 1);
    }
  }

  double TcpBytes() const {
    return proxy_ ? static_cast<double>(proxy_->bytes_to_clients() + proxy_->bytes_to_server()) : 0;
  }

  const Stage& stage_;
  const Trial& trial_;
  Progress& progress_;
  const bool first_;
  std::optional<test::TcpProxy> proxy_;
};

}  // namespace

void RunSubscriber(const Stage& stage, size_t index) { Follower(stage, index).Run(); }

}  // namespace mirrorbus::bench
