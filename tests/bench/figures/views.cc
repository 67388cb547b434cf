// The CPU of the broker's whole process under the crowd and in the arena, over that of a bare
// ROUTER which moves the messages and bytes that were counted in the run just before. And the
// arena's bytes.
#include <algorithm>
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

Result AgainstRouter(const CrowdShape& shape, const CrowdOutcome& ours, Clock::duration duration) {
  const CrowdOutcome raw = RunCrowd(RawCrowd(shape, ours.traffic), duration);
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

// The crowd takes seconds to gather, so the rounds make one long run.
Result Views(const Effort& effort) {
  const Clock::duration duration = effort.rounds * effort.duration;
  return AgainstRouter(kCrowdShape, RunCrowd(OurCrowd(), duration), duration);
}

// The median round. Each has its own run of the peer, since a machine's speed drifts.
Result ArenaCpu(const Effort& effort) {
  std::vector<Result> rounds(std::max(effort.rounds - 2, 1));
  const Clock::duration duration = 2 * effort.duration;
  for (Result& round : rounds)
    round = AgainstRouter(kArenaShape, RunCrowd(OurArena(), duration), duration);
  std::ranges::sort(rounds, {}, &Result::value);
  Result median = rounds[rounds.size() / 2];
  absl::StrAppendFormat(&median.detail, "; rounds from %.2f to %.2f", rounds.front().value,
                        rounds.back().value);
  return median;
}

// Both figures of bytes come from one run.
const CrowdOutcome& MeasuredArena(const Effort& effort) {
  static const CrowdOutcome outcome = RunCrowd(OurArena(), effort.rounds * effort.duration);
  return outcome;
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

const Figure kViews("views_vs_raw", {Target::kAtMost, 2.0}, Views);
const Figure kArenaCpu("arena_cpu_vs_raw", {Target::kAtMost, 1.3}, ArenaCpu);
const Figure kArenaDown("arena_bytes_down", {Target::kAtMost, 550}, ArenaBytesDown);
const Figure kArenaUp("arena_bytes_up", {Target::kAtMost, 130}, ArenaBytesUp);

}  // namespace
}  // namespace mirrorbus::bench
