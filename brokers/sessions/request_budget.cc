#include "brokers/sessions/request_budget.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "lib/wire/log_entry.h"

namespace mirrorbus::broker {

RequestBudget::Kind RequestBudget::KindOf(const fb::Note& note) {
  switch (note.body_type()) {
    case fb::NoteBody::Verdict:
    case fb::NoteBody::Close:
      return Kind::kFree;
    case fb::NoteBody::Inputs:
      // The library cuts large writes, and a backlog of them, into such notes.
      return wire::EntriesOf(*note.body_as_Inputs()).size() >= wire::kMaxEntriesBytes / 2
                 ? Kind::kFree
                 : Kind::kOnChannel;
    case fb::NoteBody::Subscribe:
      // A takeover belongs to its publisher's channel.
      return note.body_as_Subscribe()->everything() ? Kind::kOnChannel : Kind::kOpening;
    case fb::NoteBody::Publish:
    case fb::NoteBody::Watch:
    case fb::NoteBody::Serve:
    case fb::NoteBody::Remove:
    case fb::NoteBody::Inspect:
      return Kind::kOpening;
    default:
      return Kind::kOnChannel;
  }
}

void RequestBudget::Start(size_t rate, size_t reopened, wire::Time now) {
  rate_ = saved_ = static_cast<double>(rate);
  reopened_ = reopened;
  last_message_ = now;
}

void RequestBudget::OnMessage(size_t channels, wire::Time now) {
  const Duration gap = now - std::exchange(last_message_, now);
  const double seconds = std::chrono::duration<double>(gap).count();
  channels_ = channels;
  channel_debt_ =
      std::max(0.0, channel_debt_ - seconds * kPerChannel * static_cast<double>(channels));
  if (seconds > 1) {
    // All that the client asked for meanwhile is about to arrive.
    saved_ = std::min(saved_, rate_) + seconds * rate_;
    backlog_until_ = now + gap;
  } else {
    const double most = now < backlog_until_ ? std::max(saved_, rate_) : rate_;
    saved_ = std::min(saved_ + seconds * rate_, most);
  }
}

bool RequestBudget::Take(size_t count) {
  saved_ -= static_cast<double>(count);
  return saved_ >= 0;
}

bool RequestBudget::Spend(Kind kind, size_t count) {
  if (kind == Kind::kFree) return true;
  if (kind == Kind::kOpening) {
    reopening_ = reopened_ >= count;
    if (reopening_) reopened_ -= count;
    return SpendOnWork(count);
  }
  const double debt = channel_debt_ + static_cast<double>(count);
  if (debt > 2 * kPerChannel * static_cast<double>(channels_)) return Take(count);
  channel_debt_ = debt;
  return true;
}

bool RequestBudget::SpendOnWork(size_t count) { return reopening_ || Take(count); }

}  // namespace mirrorbus::broker
