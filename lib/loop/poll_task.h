// Work that a handle leaves for a later Poll, which is where the application's callbacks may run.
#pragma once

#include <set>
#include <utility>

#include "lib/loop/bus_core.h"

namespace mirrorbus::client {

// A member of its owner, which a shared_ptr holds. The owner is kept alive while the method runs,
// and the method does not run once the owner is gone.
template <class Owner>
class PollTask {
 public:
  PollTask(BusCore& bus, Owner& owner, void (Owner::*method)())
      : bus_(bus), owner_(owner), method_(method) {}

  // Runs the method in the first Poll at or after a time. Requests for one time share one run.
  void Schedule(Time time = {}) {
    if (time == wire::kNever) return;
    if (time == Time() ? std::exchange(immediate_, true) : !later_.insert(time).second) return;
    bus_.Schedule(time, [this, weak = owner_.weak_from_this(), time] {
      const auto alive = weak.lock();
      if (!alive) return;
      immediate_ &= time != Time();
      later_.erase(time);
      (owner_.*method_)();
    });
  }
  // When the method next runs, or kNever.
  Time next() const {
    return immediate_ ? Time() : later_.empty() ? wire::kNever : *later_.begin();
  }
  bool scheduled() const { return next() != wire::kNever; }

 private:
  BusCore& bus_;
  Owner& owner_;
  void (Owner::*const method_)();
  bool immediate_ = false;  // Kept apart from `later_`, so that the usual request needs no node.
  std::set<Time> later_;
};

}  // namespace mirrorbus::client
