#include "lib/sync/receive/replica_set.h"

namespace mirrorbus::sync {
namespace {

// What a visit counts for at the least, so that many small topics are not all visited each time.
constexpr size_t kLeastScrubBytes = 4096;

}  // namespace

void ReplicaSet::Add(uint32_t channel, std::shared_ptr<Replica> replica) {
  entries_[channel].replica = std::move(replica);
  Wake(channel);
}

void ReplicaSet::Remove(uint32_t channel) {
  entries_.erase(channel);
  acks.erase(channel);
  to_repack_.erase(channel);
  std::erase_if(requests, [channel](const auto& request) { return request.first == channel; });
}

Replica* ReplicaSet::Wake(uint32_t channel) {
  const auto found = entries_.find(channel);
  if (found == entries_.end()) return nullptr;
  if (!std::exchange(found->second.awake, true)) awake_.push_back(channel);
  return found->second.replica.get();
}

void ReplicaSet::Scrub(Time now) {
  size_t budget = kScrubBytes;
  for (size_t count = entries_.size(); count > 0 && budget > 0; --count) {
    auto next = entries_.upper_bound(scrub_channel_);
    if (next == entries_.end()) next = entries_.begin();
    scrub_channel_ = next->first;
    Replica& replica = *next->second.replica;
    const bool intact = replica.intact();
    budget -= std::min(budget, std::max(kLeastScrubBytes, replica.Scrub(budget, now)));
    if (intact && !replica.intact()) Wake(scrub_channel_);
  }
  next_scrub_ = now + (budget == 0 ? kScrubInterval : kScrubRest);
}

void ReplicaSet::Step(Time now) {
  if (now >= next_scrub_) Scrub(now);
  if (now >= next_timer_) {
    next_timer_ = kNever;
    for (const uint32_t channel : std::exchange(timed_, {})) {
      if (Wake(channel) != nullptr) entries_[channel].timed = false;
    }
  }
  stepping_.clear();
  stepping_.swap(awake_);
  for (const uint32_t channel : stepping_) {
    auto entry = entries_.find(channel);
    if (entry == entries_.end()) continue;
    entry->second.awake = false;
    const std::shared_ptr<Replica> replica = entry->second.replica;
    Replica::Output output = replica->Step(now, link_stats.round_trip);
    entry = entries_.find(channel);
    if (entry == entries_.end()) continue;
    for (Request& request : output.requests) requests.emplace_back(channel, std::move(request));
    if (output.ack) acks[channel] = *output.ack;
    if (replica->NeedsRepack()) to_repack_.insert(channel);
    if (const Time deadline = replica->Deadline(); deadline != kNever) {
      next_timer_ = std::min(next_timer_, deadline);
      if (!std::exchange(entry->second.timed, true)) timed_.push_back(channel);
    }
  }
}

void ReplicaSet::Repack() {
  while (!to_repack_.empty()) {
    const Replica& replica = *entries_.at(to_repack_.extract(to_repack_.begin()).value()).replica;
    if (replica.NeedsRepack()) replica.store()->Repack();
  }
}

Time ReplicaSet::Deadline() const {
  if (!awake_.empty()) return Time();
  return entries_.empty() ? kNever : std::min(next_timer_, next_scrub_);
}

}  // namespace mirrorbus::sync
