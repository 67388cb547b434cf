// How much history a topic keeps for mirrors that may come over from another broker.
#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "lib/wire/message.h"

namespace mirrorbus::broker {

// Once enabled, it keeps between one and two spans of history, or less if history grows large.
class FailoverHistory {
 public:
  // More than a client takes to give up on a silent broker.
  static constexpr std::chrono::seconds kSpan{5};

  void Enable() { enabled_ = true; }
  // History starts afresh at this commit.
  void Restart(uint64_t commit) { kept_from_ = span_from_ = commit; }
  // The oldest commit to keep history from. `large` starts the next span early.
  uint64_t OldestBase(uint64_t commit, bool large, wire::Time now) {
    if (!enabled_) return UINT64_MAX;
    if (now >= next_span_ || large) {
      kept_from_ = std::exchange(span_from_, commit);
      next_span_ = now + kSpan;
    }
    return kept_from_;
  }

 private:
  bool enabled_ = false;
  uint64_t kept_from_ = 0;
  uint64_t span_from_ = 0;
  wire::Time next_span_;
};

}  // namespace mirrorbus::broker
