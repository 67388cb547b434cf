#include "lib/sync/link/sender_set.h"

#include "lib/sync/fetch_ahead.h"

namespace mirrorbus::sync {

Sender& SenderSet::Add(uint32_t channel, std::shared_ptr<Sender> sender) {
  const ScheduledSender& entry =
      entries_.try_emplace(channel, ScheduledSender{std::move(sender)}).first->second;
  newest_ = {&entry, entry.sender.get(), &entry.sender->source()};
  return *entry.sender;
}

void SenderSet::FetchAhead() const {
  constexpr size_t kUsualSourceBytes = 384;
  if (entries_.empty()) return;
  sync::FetchAhead(newest_.entry, sizeof(ScheduledSender));
  sync::FetchAhead(newest_.sender, sizeof(Sender));
  sync::FetchAhead(newest_.source, kUsualSourceBytes);
  if (!woken_.empty()) sync::FetchAhead(&woken_.front(), 0);
}

const Sender* SenderSet::Find(uint32_t channel) const {
  const auto found = entries_.find(channel);
  return found == entries_.end() ? nullptr : found->second.sender.get();
}

Sender* SenderSet::Wake(uint32_t channel) {
  const auto found = entries_.find(channel);
  if (found == entries_.end()) return nullptr;
  if (!std::exchange(found->second.queued, true)) woken_.push_back(channel);
  return found->second.sender.get();
}

void SenderSet::MakeIdle(uint32_t channel, ScheduledSender& entry) {
  entry.queued = false;
  const Time deadline = entry.sender->Deadline();
  // An ack puts off the timer of a link's only sender, so that it does not ring for nothing.
  if (entry.timed && timed_.size() == 1) next_timer_ = deadline;
  if (deadline == kNever) return;
  next_timer_ = std::min(next_timer_, deadline);
  if (!std::exchange(entry.timed, true)) timed_.push_back(channel);
}

std::optional<std::pair<uint32_t, Piece>> SenderSet::NextPiece(const Sender::LinkStatus& link) {
  while (awake()) {
    const bool ahead = busy_.empty() || (!woken_.empty() && woken_bytes_ < link.piece_bytes);
    std::deque<uint32_t>& queue = ahead ? woken_ : busy_;
    const uint32_t channel = queue.front();
    queue.pop_front();
    const auto found = entries_.find(channel);
    if (found == entries_.end()) continue;
    ScheduledSender& entry = found->second;
    std::optional<Piece> piece = entry.sender->Next(link);
    if (piece) woken_bytes_ = ahead && !busy_.empty() ? woken_bytes_ + piece->bytes.size() : 0;
    if (piece && entry.sender->HasPiece(link.now)) {
      busy_.push_back(channel);
    } else {
      MakeIdle(channel, entry);
    }
    if (piece) return std::pair(channel, *std::move(piece));
  }
  return std::nullopt;
}

void SenderSet::RunTimers(Time now, Visit visit) {
  next_timer_ = kNever;
  for (const uint32_t channel : std::exchange(timed_, {})) {
    const auto entry = entries_.find(channel);
    if (entry == entries_.end()) continue;
    entry->second.timed = false;
    if (entry->second.sender->OnTimer(now)) visit(channel, *entry->second.sender);
    Wake(channel);
  }
}

void SenderSet::Rotate(size_t count, Visit visit) {
  auto next = entries_.upper_bound(beat_channel_);
  for (count = std::min(count, entries_.size()); count > 0; --count, ++next) {
    if (next == entries_.end()) next = entries_.begin();
    beat_channel_ = next->first;
    if (next->second.sender->Refresh()) Wake(next->first);
    visit(next->first, *next->second.sender);
  }
}

}  // namespace mirrorbus::sync
