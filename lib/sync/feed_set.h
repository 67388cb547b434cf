// The feeds that share a link: whose piece goes next, and whose beat.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/sync/feed.h"

namespace mirrorbus::sync {

// Feeds with more to send take turns, a piece each. One that was idle goes ahead of them, for up to
// half of the link, so that a small topic does not wait for each large one. Only feeds with
// something to do cost anything.
class FeedSet {
 public:
  using Visit = absl::FunctionRef<void(uint32_t channel, const Feed&)>;

  Feed& Add(uint32_t channel, Feed feed);
  void Remove(uint32_t channel) { entries_.erase(channel); }
  const Feed* Find(uint32_t channel) const;
  // The feed, or null. The next NextPiece will attend to it.
  Feed* Wake(uint32_t channel);

  bool awake() const { return !woken_.empty() || !busy_.empty(); }
  std::optional<std::pair<uint32_t, Piece>> NextPiece(const Feed::Turn& turn);

  Time next_timer() const { return next_timer_; }
  // Visits the feeds whose ack is overdue.
  void RunTimers(Time now, Visit visit);
  // Visits the next `count` feeds in turn, for a heartbeat.
  void Rotate(size_t count, Visit visit);

 private:
  struct Entry {
    Feed feed;
    bool queued = false;
    bool timed = false;
  };
  void Rest(uint32_t channel, Entry& entry);

  std::map<uint32_t, Entry> entries_;
  std::deque<uint32_t> woken_;
  std::deque<uint32_t> busy_;
  size_t woken_bytes_ = 0;  // Since a busy feed last had its turn.
  std::vector<uint32_t> timed_;
  Time next_timer_ = kNever;
  uint32_t beat_channel_ = 0;
};

}  // namespace mirrorbus::sync
