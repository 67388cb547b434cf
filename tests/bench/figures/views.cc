// The CPU of the broker's whole process under the crowd and in the arena, over that of a bare
// ROUTER which moves the messages and bytes that were counted in the run just before. And the
// arena's bytes.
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

// A crowd takes seconds to gather, so the rounds make one long run.
Clock::duration RunLength(const Effort& effort) { return effort.rounds * effort.duration; }

Result AgainstRouter(const CrowdShape& shape, const CrowdOutcome& ours, const Effort& effort) {
  const CrowdOutcome raw = RunCrowd(RawCrowd(shape, ours.traffic), RunLength(effort));
  CheckAlike(Total(ours.traffic), Total(raw.traffic));
  const Flow& out = ours.traffic[kToSubscribers];
  return {
      ours.relay_cpu_seconds / raw.relay_cpu_seconds,
      absl::StrFormat("ours %.1f ms a tick, raw %.1f, at %.1f Hz; %.0f messages and %.0f KB a "
                      "tick to subscribers, %.0f messages back, %.0f to the publisher; %.0f%% of "
                      "ticks as own frames",
                      1e3 * ours.relay_cpu_seconds, 1e3 * raw.relay_cpu_seconds,
                      ours.ticks_per_second, out.messages, out.bytes / 1e3,
                      ours.traffic[kFromSubscribers].messages, ours.traffic[kToPublisher].messages,
                      100 * ours.frames / static_cast<double>(shape.subscribers))};
}

Result Views(const Effort& effort) {
  return AgainstRouter(kCrowdShape, RunCrowd(OurCrowd(), RunLength(effort)), effort);
}

// The arena's figures come from one run.
const CrowdOutcome& MeasuredArena(const Effort& effort) {
  static const CrowdOutcome outcome = RunCrowd(OurArena(), RunLength(effort));
  return outcome;
}

Result ArenaCpu(const Effort& effort) {
  return AgainstRouter(kArenaShape, MeasuredArena(effort), effort);
}

Result ArenaBytesDown(const Effort& effort) {
  const CrowdOutcome& arena = MeasuredArena(effort);
  return {arena.tcp_bytes_a_frame,
          absl::StrFormat("%.0f entities a view; %.2f messages a client and tick",
                          arena.entities_a_view,
                          arena.traffic[kToSubscribers].messages / kArenaShape.subscribers)};
}

Result ArenaBytesUp(const Effort& effort) {
  const CrowdOutcome& arena = MeasuredArena(effort);
  return {arena.tcp_bytes_an_input,
          absl::StrFormat("%.2f messages a client and tick",
                          arena.traffic[kFromSubscribers].messages / kArenaShape.subscribers)};
}

const Figure kViews("views_vs_raw", {Target::kAtMost, 1.5}, Views);
const Figure kArenaCpu("arena_cpu_vs_raw", {Target::kAtMost, 1.3}, ArenaCpu);
const Figure kArenaDown("arena_bytes_down", {Target::kAtMost, 550}, ArenaBytesDown);
const Figure kArenaUp("arena_bytes_up", {Target::kAtMost, 130}, ArenaBytesUp);

}  // namespace
}  // namespace mirrorbus::bench
