#include "lib/motion/publisher_motion.h"

#include <algorithm>

#include "lib/writes/shown_moment.h"
#include "schemas/status_macros.h"

namespace mirrorbus::motion {

absl::StatusOr<detail::PastRows*> PublisherMotion::Add(const schema::TypePtr& type,
                                                       const detail::MotionRequest& request,
                                                       Duration history) {
  if (history <= Duration::zero() || history > kMaxMotionHistory)
    return absl::InvalidArgumentError("a history is above zero, and at most 10 seconds");
  MB_ASSIGN_OR_RETURN(ChosenFields fields, ChosenFields::Create(*type, request));
  return &pasts_.emplace_back(*this, type, std::move(fields), MicrosIn(history));
}

void PublisherMotion::OnCommit(const state::Store& store, Micros time) {
  PlaybackCommit commit{.number = store.head.commit + 1, .time = time};
  const bool restarts = std::exchange(store_, &store) != &store || time < playback_.newest();
  if (restarts) {
    playback_.Restart(std::move(commit), /*age=*/0);
  } else {
    playback_.Begin(std::move(commit));
  }
  for (BoundedPast& past : pasts_) {
    if (restarts || !past.collection.seeded) {
      past.collection.Rebind(store);
      past.collection.Seed();
    } else {
      past.collection.TakeJournal();
    }
  }
  playback_.End(std::nullopt);
}

void PublisherMotion::OnWrite(ClientId client, detail::Bytes fields) {
  if (const std::optional<int64_t> moment = client::ShownMomentIn(fields)) {
    moments_[client] = std::clamp<Micros>(*moment, 0, now_());
  } else {
    moments_.erase(client);
  }
}

PublisherTime PublisherMotion::BoundedPast::MomentOf(ClientId client) const {
  const auto found = owner_.moments_.find(client);
  return PublisherTime(
      std::chrono::microseconds(found != owner_.moments_.end() ? found->second : owner_.now_()));
}

PublisherTime PublisherMotion::BoundedPast::Bound(PublisherTime moment) {
  const Micros now = owner_.now_();
  const Micros wanted = moment.time_since_epoch().count();
  if (wanted < now - history_) ++too_old_;
  return PublisherTime(std::chrono::microseconds(std::clamp(wanted, now - history_, now)));
}

}  // namespace mirrorbus::motion
