// Which cells have viewers, or which topics have subscribers, as the application is told of it.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "lib/wire/message.h"

namespace mirrorbus::client {

template <class Key>
class DemandTracker {
 public:
  // Starts a note. A broker that has just started has no subscribers yet, so after a fresh list
  // nothing counts as lost before `back_by`.
  void OnNote(bool afresh, bool more, wire::Time back_by) {
    incomplete_ = more;
    if (!afresh) return;
    changed_.clear();
    for (const Key& key : told_) changed_[key] = false;
    if (!told_.empty()) back_by_ = back_by;
  }
  bool wanted(const Key& key) const { return told_.contains(key); }
  void Set(Key key, bool wanted) { changed_[std::move(key)] = wanted; }

  // Calls tell(key, wanted) for each change. Returns when it has more to tell, if it knows.
  template <class Tell>
  wire::Time Deliver(wire::Time now, Tell tell) {
    wire::Time again = wire::kNever;
    if (incomplete_) return again;
    for (const auto& [key, wanted] : std::exchange(changed_, {})) {
      if (!wanted && told_.contains(key) && now < back_by_) {
        changed_.try_emplace(key, false);
        again = back_by_;
      } else if (wanted ? told_.insert(key).second : told_.erase(key) != 0) {
        tell(key, wanted);
      }
    }
    return again;
  }

 private:
  std::set<Key> told_;
  std::map<Key, bool> changed_;  // Where that may no longer hold.
  bool incomplete_ = false;
  wire::Time back_by_;
};

}  // namespace mirrorbus::client
