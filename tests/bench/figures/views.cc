// The CPU of the broker's whole process under the crowd workload, over that of a bare ROUTER which
// moves the messages and bytes that were counted in the run just before.
#include <cmath>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "tests/bench/crowd/crowd.h"
#include "tests/bench/figure.h"

namespace mirrorbus::bench {
namespace {

// A few messages are in flight when the counts are read.
constexpr double kTolerance = 0.05;

Flow Total(const Traffic& traffic) {
  Flow total;
  for (const Flow& flow : traffic) {
    total.messages += flow.messages;
    total.bytes += flow.bytes;
  }
  return total;
}

void CheckAlike(const Flow& ours, const Flow& raw) {
  if (std::abs(raw.messages / ours.messages - 1) <= kTolerance &&
      std::abs(raw.bytes / ours.bytes - 1) <= kTolerance) {
    return;
  }
  throw std::runtime_error(absl::StrFormat(
      "the bare ROUTER moved %.0f messages and %.0f bytes a tick, not %.0f and %.0f", raw.messages,
      raw.bytes, ours.messages, ours.bytes));
}

Result Views(const Effort& effort) {
  // A crowd takes seconds to gather, so the rounds make one long run.
  const Clock::duration duration = effort.rounds * effort.duration;
  const CrowdOutcome ours = RunCrowd(OurCrowd(), duration);
  const CrowdOutcome raw = RunCrowd(RawCrowd(ours.traffic), duration);
  CheckAlike(Total(ours.traffic), Total(raw.traffic));
  const Flow& out = ours.traffic[kToSubscribers];
  return {ours.relay_cpu_seconds / raw.relay_cpu_seconds,
          absl::StrFormat("ours %.1f ms a tick, raw %.1f, at %.1f Hz; %.0f messages and %.0f KB a "
                          "tick to subscribers, %.0f messages back; %.0f%% of ticks as own frames",
                          1e3 * ours.relay_cpu_seconds, 1e3 * raw.relay_cpu_seconds,
                          ours.ticks_per_second, out.messages, out.bytes / 1e3,
                          ours.traffic[kFromSubscribers].messages,
                          100 * ours.frames / kCrowdSubscribers)};
}

const Figure kViews("views_vs_raw", {Target::kAtMost, 2.0}, Views);

}  // namespace
}  // namespace mirrorbus::bench
