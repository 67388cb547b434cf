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
  // Call this at the start of each note. A broker that has just started has no subscribers yet, so
  // after a fresh list no key is reported unwanted before `grace_ends`.
  void OnNote(bool afresh, bool more, wire::Time grace_ends) {
    incomplete_ = more;
    if (!afresh) return;
    changed_.clear();
    for (const Key& key : reported_) changed_[key] = false;
    if (!reported_.empty()) grace_ends_ = grace_ends;
  }
  bool wanted(const Key& key) const { return reported_.contains(key); }
  void Set(Key key, bool wanted) { changed_[std::move(key)] = wanted; }

  // Calls report(key, wanted) for each change. Returns when to call it again, or kNever.
  template <class Report>
  wire::Time Deliver(wire::Time now, Report report) {
    wire::Time again = wire::kNever;
    if (incomplete_) return again;
    for (const auto& [key, wanted] : std::exchange(changed_, {})) {
      if (!wanted && reported_.contains(key) && now < grace_ends_) {
        changed_.try_emplace(key, false);
        again = grace_ends_;
      } else if (wanted ? reported_.insert(key).second : reported_.erase(key) != 0) {
        report(key, wanted);
      }
    }
    return again;
  }

 private:
  std::set<Key> reported_;
  std::map<Key, bool> changed_;  // The keys whose demand may differ from `reported_`.
  bool incomplete_ = false;
  wire::Time grace_ends_;
};

}  // namespace mirrorbus::client
