// Whether a direct subscriber takes the broadcast, or has frames paced for it on its own link.
#pragma once

#include "lib/sync/timing.h"

namespace mirrorbus::client {

// A publisher broadcasts at its own pace, which a narrow link turns into a growing delay, or into
// silence while one large piece crawls through. Only the subscriber can tell.
class BroadcastChoice {
 public:
  // How late one publisher's messages are, against the quickest so far.
  class Lateness {
   public:
    Duration Of(wire::Time sent_on_its_clock, wire::Time now);

   private:
    Duration least_delay_ = Duration::max();
    wire::Time last_;
  };

  bool broadcast() const { return path_ == FramePath::kBroadcast; }

  // These return true if lateness makes the subscriber leave the broadcast now. Late beats alone
  // never do, since they also wait behind paced frames.
  bool OnPiece(Duration lateness, wire::Time now);
  bool OnBeat(Duration lateness, wire::Time now) {
    return late_since_ != wire::kNever && OnPiece(lateness, now);
  }
  void OnSilence(wire::Time now);
  // Returns to the broadcast after a mere silence, which a new publisher cannot have caused.
  void OnNewPublisher();
  // Call this regularly. `narrow` is whether any publisher says that its link to here is narrow.
  void Review(bool narrow, wire::Time now);

 private:
  enum class FramePath {
    kBroadcast,
    kPacedAfterSilence,  // Nothing but a silence is known against the broadcast.
    kPacedOnNarrowLink,  // Messages came late, or a publisher said that its link is narrow.
  };
  void Leave(FramePath path, wire::Time now);

  FramePath path_ = FramePath::kBroadcast;
  wire::Time late_since_ = wire::kNever;
  wire::Time returns_at_;
  Duration wait_{};
};

}  // namespace mirrorbus::client
