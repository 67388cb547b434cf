// The senders that share a link: whose piece goes next, and whose beat.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/sync/send/sender.h"

namespace mirrorbus::sync {

// Senders with more to send take turns, a piece each. One that was idle goes ahead of them, for up
// to half of the link, so that a small topic does not wait for each large one. Only senders with
// something to do cost anything.
class SenderSet {
 public:
  using Visit = absl::FunctionRef<void(uint32_t channel, const Sender&)>;

  Sender& Add(uint32_t channel, std::shared_ptr<Sender> sender);
  void Remove(uint32_t channel) { entries_.erase(channel); }
  const Sender* Find(uint32_t channel) const;
  // Schedules the channel's sender for NextPiece, and returns it. Null if there is none.
  Sender* Wake(uint32_t channel);

  // Starts fetching the newest sender, which on most links is the only one.
  void FetchAhead() const;

  bool awake() const { return !woken_.empty() || !busy_.empty(); }
  std::optional<std::pair<uint32_t, Piece>> NextPiece(const Sender::LinkStatus& link);

  Time next_timer() const { return next_timer_; }
  // Visits the senders whose ack is overdue.
  void RunTimers(Time now, Visit visit);
  // Visits the next `count` senders in turn, for a heartbeat.
  void Rotate(size_t count, Visit visit);

 private:
  struct ScheduledSender {
    std::shared_ptr<Sender> sender;
    bool queued = false;
    bool timed = false;
  };
  void MakeIdle(uint32_t channel, ScheduledSender& entry);

  std::map<uint32_t, ScheduledSender> entries_;
  std::deque<uint32_t> woken_;
  std::deque<uint32_t> busy_;
  size_t woken_bytes_ = 0;  // Sent from `woken_` since `busy_` last had a turn.
  std::vector<uint32_t> timed_;
  Time next_timer_ = kNever;
  uint32_t beat_channel_ = 0;
  // For FetchAhead, which must not wait for one of these in order to find the next.
  struct {
    const void* entry = nullptr;
    const void* sender = nullptr;
    const void* source = nullptr;
  } newest_;
};

}  // namespace mirrorbus::sync
