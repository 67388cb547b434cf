// Whether a direct subscriber takes the broadcast, or has frames paced for it on its own link.
#pragma once

#include <algorithm>

#include "lib/sync/timing.h"

namespace mirrorbus::client {

// A publisher broadcasts at its own pace, which a narrow link turns into a growing delay, or into
// silence while one large piece crawls through. Only the subscriber can tell.
class BroadcastChoice {
 public:
  // How late one publisher's messages are, against the quickest so far.
  class Lateness {
   public:
    Duration Of(wire::Time sent_on_its_clock, wire::Time now) {
      const Duration delay = now - sent_on_its_clock;
      if (least_delay_ != Duration::max()) least_delay_ += (now - last_) / kDriftParts;
      last_ = now;
      least_delay_ = std::min(least_delay_, delay);
      return delay - least_delay_;
    }

   private:
    Duration least_delay_ = Duration::max();
    wire::Time last_;
  };

  bool broadcast() const { return path_ == FramePath::kBroadcast; }

  // These return true if lateness makes the subscriber leave the broadcast now. Late beats alone
  // never do, since they also wait behind paced frames.
  bool OnPiece(Duration lateness, wire::Time now) {
    late_since_ = broadcast() && lateness >= kLate ? std::min(late_since_, now) : wire::kNever;
    if (late_since_ == wire::kNever || now - late_since_ < kLateFor) return false;
    wait_ = std::clamp(2 * wait_, kLeastCalm, kMostCalm);
    Leave(FramePath::kPacedOnNarrowLink, now);
    return true;
  }

  bool OnBeat(Duration lateness, wire::Time now) {
    return late_since_ != wire::kNever && OnPiece(lateness, now);
  }
  void OnSilence(wire::Time now) {
    Leave(broadcast() ? FramePath::kPacedAfterSilence : path_, now);
  }

  // Returns to the broadcast after a mere silence, which a new publisher cannot have caused.
  void OnNewPublisher() {
    if (path_ == FramePath::kPacedAfterSilence) path_ = FramePath::kBroadcast;
  }

  // Call this regularly. `narrow` is whether any publisher says that its link to here is narrow.
  void Review(bool narrow, wire::Time now) {
    if (broadcast()) return;
    if (narrow) Leave(FramePath::kPacedOnNarrowLink, now);
    if (now >= returns_at_) path_ = FramePath::kBroadcast;
  }

 private:
  // A subscriber leaves the broadcast when every message has been this late for this long. A
  // program that only paused reads its backlog sooner than that.
  static constexpr Duration kLate = std::chrono::milliseconds(500);
  static constexpr Duration kLateFor = std::chrono::seconds(1);
  // The subscriber returns to the broadcast once no link has been narrow for a while. That wait
  // doubles each time that it leaves for lateness.
  static constexpr Duration kLeastCalm = std::chrono::seconds(10);
  static constexpr Duration kMostCalm = std::chrono::minutes(10);
  // Two clocks drift apart by less than one part in this many.
  static constexpr int kDriftParts = 2000;

  enum class FramePath {
    kBroadcast,
    kPacedAfterSilence,  // Nothing but a silence is known against the broadcast.
    kPacedOnNarrowLink,  // Messages came late, or a publisher said that its link is narrow.
  };
  void Leave(FramePath path, wire::Time now) {
    path_ = path;
    late_since_ = wire::kNever;
    returns_at_ = now + std::max(wait_, kLeastCalm);
  }

  FramePath path_ = FramePath::kBroadcast;
  wire::Time late_since_ = wire::kNever;
  wire::Time returns_at_;
  Duration wait_{};
};

}  // namespace mirrorbus::client
