// 50 clients each put their own key of a durable map 120 times a second, and all see every key.
// The figure is the growth of their queue from the first third of the run to the last, as a share
// of the writes in between: 0 if they keep up, and 1 if nothing is confirmed.
#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "examples/common/processes.h"
#include "tests/bench/durable/durable.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"

namespace mirrorbus::bench {
namespace {

constexpr int64_t kWritesPerSecond = 120 * kWriters;

// Clients take turns, evenly spaced. A write joins the queue when it is due, so that a client that
// falls behind cannot hide it.
Clock::duration DueAfter(size_t write) {
  return Clock::duration(std::chrono::seconds(write)) / kWritesPerSecond;
}

// Fills in, for each write, the seconds from when it was due to when it was confirmed. Those that
// are still waiting a second after the last was due count as never confirmed.
void WriteAtPace(uint16_t port, std::span<double> waits) {
  std::ranges::fill(waits, std::numeric_limits<double>::infinity());
  MapClients clients(port);
  const Clock::time_point start = Clock::now();
  size_t next = 0;
  for (size_t confirmed = 0; confirmed < waits.size();) {
    const Clock::time_point now = Clock::now();
    if (now > start + DueAfter(waits.size()) + std::chrono::seconds(1)) return;
    for (size_t turns = 0; turns < kWriters && next < waits.size() && start + DueAfter(next) <= now;
         ++turns, ++next) {
      const size_t client = next % kWriters;
      const auto done = [&, write = next](const Outcome& outcome) {
        CheckConfirmed(outcome);
        waits[write] = Seconds(Clock::now() - start - DueAfter(write));
        ++confirmed;
      };
      Check(clients.map(client).Put(absl::StrCat(client), static_cast<int64_t>(next), done));
      clients.Poll(client);
    }
    clients.Step(next < waits.size() ? start + DueAfter(next) : now + kCheckEvery);
  }
  for (size_t reader = 0; reader < kWriters; ++reader) {
    for (size_t last = waits.size() - kWriters; last < waits.size(); ++last) {
      while (clients.map(reader).Get(absl::StrCat(last % kWriters)) !=
             MapValue(static_cast<int64_t>(last)))
        clients.Step(Clock::now() + kCheckEvery);
    }
  }
}

// The mean number of writes that were due and not confirmed, between two times in seconds.
double MeanQueue(std::span<const double> waits, double from, double to) {
  double waited = 0;
  for (size_t write = 0; write < waits.size(); ++write) {
    const double due = Seconds(DueAfter(write));
    waited += std::max(0.0, std::min(due + waits[write], to) - std::max(due, from));
  }
  return waited / (to - from);
}

Result QueueGrowth(const Effort& effort) {
  const double third = Seconds(effort.rounds * effort.duration) * 2 / 3;
  const examples::Shared<double> shared(static_cast<size_t>(3 * third * kWritesPerSecond));
  const std::span<double> waits = shared.all();
  RunAgainst(OurDurable(), [waits](uint16_t port) { WriteAtPace(port, waits); });
  const double early = MeanQueue(waits, 0, third);
  const double late = MeanQueue(waits, 2 * third, 3 * third);
  std::ranges::sort(waits);
  return {(late - early) / (2 * third * kWritesPerSecond),
          absl::StrFormat("%d writes in %.0f s; %.1f queued at first, %.1f at last; confirmed in "
                          "%.1f ms (p50), %.1f (p99)",
                          waits.size(), 3 * third, early, late, 1e3 * waits[waits.size() / 2],
                          1e3 * waits[waits.size() * 99 / 100])};
}

const Figure kQueueGrowth("queue_growth_at_120_hz", {Target::kAtMost, 0.005}, QueueGrowth);

}  // namespace
}  // namespace mirrorbus::bench
