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

  bool broadcast() const { return broadcast_; }

  // Each is true if it leaves the broadcast for that: a backlog is then on its way. Beats alone are
  // no backlog, since they also wait behind what is paced.
  bool OnPiece(Duration lateness, wire::Time now);
  bool OnBeat(Duration lateness, wire::Time now) {
    return late_since_ != wire::kNever && OnPiece(lateness, now);
  }
  void OnSilence(wire::Time now);
  // A publisher that it has not heard before cannot have caused the silence.
  void OnNewPublisher();
  // Call it now and then. `narrow` is what any publisher says of its link to here.
  void Review(bool narrow, wire::Time now);

 private:
  void Leave(wire::Time now);

  bool broadcast_ = true;
  bool only_silence_ = false;  // Nothing else is known against the broadcast.
  wire::Time late_since_ = wire::kNever;
  wire::Time returns_at_;
  Duration wait_{};
};

}  // namespace mirrorbus::client
