// A branch's subscribers, and the stream that serves them.
#include "brokers/topic/remote/remote_topic.h"

#include <algorithm>

namespace mirrorbus::broker {

namespace {

constexpr size_t kOffersPerTurn = 64;

}  // namespace

RemoteTopic::RemoteTopic(Parts parts, Uplink* uplink) : User(uplink), parts_(std::move(parts)) {}

void RemoteTopic::Dissolve() {
  Recall();
  for (auto& [key, rider] : riders_) CloseChannel(rider.channel, /*lost=*/true);
  parts_.gate.Expel();
  Retire(next_);
  Retire(stream_);
}

RemoteTopic::Counters RemoteTopic::counters() const {
  Counters sum = past_;
  for (const UpstreamReplica* stream : {stream_.get(), next_.get()}) {
    if (stream == nullptr) continue;
    sum.commits += stream->commits();
    sum.bytes += stream->replica().stats().bytes;
    sum.divergences += stream->replica().stats().divergences;
    sum.frames_abandoned += stream->replica().stats().frames_abandoned;
  }
  return sum;
}

void RemoteTopic::Retire(std::shared_ptr<UpstreamReplica>& stream) {
  if (!stream) return;
  const Counters before = counters();
  std::exchange(stream, nullptr)->Close();
  const Counters after = counters();
  past_.commits += before.commits - after.commits;
  past_.bytes += before.bytes - after.bytes;
  past_.divergences += before.divergences - after.divergences;
  past_.frames_abandoned += before.frames_abandoned - after.frames_abandoned;
}

// Brokers of a cluster can take each other for the home for a moment. What comes round then waits.
bool RemoteTopic::CanPass(const Requester& asker) const {
  return linked() && !asker.HasPassed(parts_.broker_id);
}

uint32_t RemoteTopic::OpenFor(Seat seat) {
  const uint32_t channel = uplink_->Open(*this);
  seats_[channel] = seat;
  return channel;
}

void RemoteTopic::CloseChannel(uint32_t channel, bool lost, Duration keep) {
  if (seats_.erase(channel) != 0) uplink_->Close(channel, lost, keep);
}

void RemoteTopic::SetNeed(Rider& rider, bool seated) {
  if (rider.need) --needs_[static_cast<size_t>(*std::exchange(rider.need, std::nullopt))];
  const Subscription& subscription = *rider.subscription;
  if (seated) {
    const ViewRequest& wish = subscription.wish;
    rider.need = wish.everything ? Need::kEverything : wish.view ? Need::kCells : Need::kPlain;
    ++needs_[static_cast<size_t>(*rider.need)];
    outside_.insert(subscription.seat.key());
  } else {
    outside_.erase(subscription.seat.key());
  }
  parts_.stir();
}

void RemoteTopic::Offer(Rider& rider) {
  const Subscription& subscription = *rider.subscription;
  if (!CanPass(subscription.asker)) return;
  // A direct publisher knows no subscribers, and a stream's riders ask for themselves.
  if (direct() || subscription.wish.stream) return SetNeed(rider, /*seated=*/true);
  fb::SubscribeT note;
  note.channel = rider.channel = OpenFor(subscription.seat);
  note.topic = parts_.name;
  if (subscription.wish.view)
    note.view = std::make_unique<fb::ViewT>(fb::ViewT{.cells = *subscription.wish.view});
  note.token = subscription.token;
  note.opener = subscription.opener;
  note.everything = subscription.wish.everything;
  note.maps = subscription.maps;
  note.claimed = subscription.says_claimed;
  note.credential = subscription.credential;
  note.replayed = rider.replayed || subscription.replayed;
  uplink_->Post(subscription.asker.Sign(std::move(note), parts_.broker_id));
}

void RemoteTopic::OnAdded(const Subscription& subscription) {
  Rider& rider = riders_[subscription.seat.key()] = {&subscription};
  if (!linked()) return;
  if (direct() || (offers_.empty() && uplink_->HasRoom())) return Offer(rider);
  offers_.AddNewcomer(subscription.seat.key());
  AwaitRoom();
}

void RemoteTopic::OnRemoved(Seat seat, bool deliberate) {
  auto rider = riders_.extract(seat.key());
  if (!rider) return;
  offers_.Remove(seat.key());
  SetNeed(rider.mapped(), /*seated=*/false);
  CloseChannel(rider.mapped().channel, !deliberate);
}

void RemoteTopic::OnView(Seat seat) {
  Rider& rider = riders_.at(seat.key());
  if (rider.need) SetNeed(rider, /*seated=*/true);
  if (rider.channel != 0)
    uplink_->Post(fb::ViewT{.channel = rider.channel, .cells = *rider.subscription->wish.view});
}

void RemoteTopic::OnCredential(Seat seat) {
  const Rider& rider = riders_.at(seat.key());
  if (rider.channel != 0) {
    uplink_->Post(
        fb::RenewT{.channel = rider.channel, .credential = rider.subscription->credential});
  }
}

void RemoteTopic::Forward(Seat seat, const fb::Inputs& inputs) {
  const auto rider = riders_.find(seat.key());
  if (rider == riders_.end() || !rider->second.subscription->wish.client) return;
  if (rider->second.channel == 0 || !HasRoomForInputs(uplink_->link()) || !FitsInANote(inputs)) {
    ++past_.inputs_dropped;
    return;
  }
  fb::InputsT copy = wire::CopyOf(inputs);
  copy.channel = rider->second.channel;
  uplink_->Post(std::move(copy));
}

void RemoteTopic::TellHome(Seat rider, const fb::ClientLink& link) {
  const auto found = riders_.find(rider.key());
  if (found != riders_.end() && found->second.channel != 0 && HasRoomForInputs(uplink_->link()))
    uplink_->Post(fb::ClientLinksT{.channel = found->second.channel, .clients = {link}});
}

void RemoteTopic::OnUp() {
  Recall();
  for (auto& [key, rider] : riders_) {
    rider.replayed = true;
    offers_.AddAgain(key);
  }
  direct() ? OnRoom() : AwaitRoom();
}

// The stream comes after the first riders, so that the home knows cells to give it.
void RemoteTopic::OnRoom() {
  for (size_t count = 0; count < kOffersPerTurn || direct(); ++count) {
    const std::optional<Seat::Key> key = offers_.Take();
    if (!key) break;
    Offer(riders_.at(*key));
  }
  if (stream_ && !stream_->open()) stream_->Open(*this, parts_.now);
  if (!offers_.empty() && !offers_.paused) AwaitRoom();
  parts_.stir();
}

// Nobody is served until the home has seated them again: without its own cell, a client would take
// its writes for lost.
void RemoteTopic::OnDown() {
  seats_.clear();
  offers_ = {};
  Retire(next_);
  for (auto& [key, rider] : riders_) {
    rider.channel = 0;
    SetNeed(rider, /*seated=*/false);
  }
  Recall();
  parts_.gate.Expel();
  if (stream_) stream_->OnDown();
  parts_.stir();
}

void RemoteTopic::OnNote(uint32_t channel, const fb::Note& note) {
  if (const auto seat = seats_.find(channel); seat != seats_.end()) {
    const Seat::Key key = seat->second.key();
    if (const auto rider = riders_.find(key); rider != riders_.end())
      return OnRiderNote(rider->second, note);
    return OnCallerNote(callers_.at(key), note);
  }
  if (const fb::Outcome* outcome = note.body_as_Outcome())
    return OnStreamEnded(wire::StatusOf(*outcome));
  (next_ && next_->channel() == channel ? next_ : stream_)->OnNote(note, parts_.now);
}

void RemoteTopic::OnRiderNote(Rider& rider, const fb::Note& note) {
  const Seat seat = rider.subscription->seat;
  const fb::Seated* seated = note.body_as_Seated();
  if (seated != nullptr && seated->later()) {
    CloseChannel(std::exchange(rider.channel, 0), /*lost=*/true);
    offers_.AddAgain(seat.key());
    offers_.paused = true;
  } else if (seated != nullptr) {
    rider.from = {seated->epoch(), seated->commit()};
    SetNeed(rider, seated->inside());
    if (!seated->inside()) parts_.gate.Admit(seat, false);
  } else if (const fb::Outcome* outcome = note.body_as_Outcome()) {
    parts_.gate.Remove(seat, /*deliberate=*/true);
    seat.peer->End(seat.channel, wire::StatusOf(*outcome), outcome->paused());
  } else if (note.body_as_Reopen() != nullptr) {
    parts_.gate.Recall(seat);
  }
}

void RemoteTopic::OnStreamEnded(const absl::Status& cause) {
  while (!riders_.empty()) {
    const Seat seat = riders_.begin()->second.subscription->seat;
    parts_.gate.Remove(seat, /*deliberate=*/true);
    seat.peer->End(seat.channel, cause);
  }
  Retire(next_);
  Retire(stream_);
  parts_.stir();
}

Need RemoteTopic::Needed() const {
  if (needs_[static_cast<size_t>(Need::kEverything)] != 0 || crowd_ != 0) return Need::kEverything;
  const bool authority = store() != nullptr && store()->origin().authority;
  return direct() || (needs_[static_cast<size_t>(Need::kPlain)] != 0 && !authority) ? Need::kPlain
                                                                                    : Need::kCells;
}

bool RemoteTopic::NeedsSettling() const { return parts_.now >= shrink_at_; }

// A view's steps and a topic's commits do not compare, so a change between them takes a new copy.
void RemoteTopic::ChooseStream() {
  if (!linked() || needs_ == decltype(needs_){}) {
    shrink_at_ = wire::kNever;
    return;
  }
  if (riders_.size() < crowd_ / 2 + 1) crowd_ = 0;
  if (crowd_ == 0 && ((stream_ && stream_->crowded()) || (next_ && next_->crowded())))
    crowd_ = riders_.size();
  const Need needed = Needed();
  const bool whole = store() != nullptr && !store()->view;
  const bool too_small = !stream_ || (needed > stream_->need() && !whole);
  shrink_at_ =
      whole && needed == Need::kCells
          ? std::min(shrink_at_, parts_.now + std::min<Duration>(parts_.options.unload_after,
                                                                 std::chrono::hours(24)))
          : wire::kNever;
  const bool change = too_small || NeedsSettling();
  if (next_ && (!change || next_->need() != needed)) Retire(next_);
  if (!change) return;
  if (!next_) {
    next_ = std::make_shared<UpstreamReplica>(parts_.name, needed, *uplink_,
                                              parts_.audience.offloader(), parts_.broker_id,
                                              [this] { Settle(); });
    next_->Open(*this, parts_.now);
  }
  if (store() != nullptr && (!next_->fresh() || next_->crowded())) return;
  Retire(stream_);
  stream_ = std::move(next_);
  shrink_at_ = wire::kNever;
}

// As at the home, a subscriber's first state is no older than its subscription, and has its cells.
bool RemoteTopic::MayEnter(const Rider& rider) const {
  if (!parts_.audience.serving()) return true;
  const state::Store& held = *store();
  if (held.head.epoch == rider.from.epoch && held.head.published < rider.from.commit) return false;
  const ViewRequest& wish = rider.subscription->wish;
  if (!held.view) return true;
  // A stream of an authority has its riders' cells, though its relay may have asked for no view.
  if (wish.stream && !wish.view && !wish.IsWhole(held)) return true;
  return !wish.IsWhole(held) && std::ranges::all_of(wish.Allowed(held), [&held](Cell cell) {
    return state::Covers(*held.view, cell);
  });
}

void RemoteTopic::Settle() {
  if (parts_.audience.offloader().busy()) return;  // The topic is stirred when it no longer is.
  ChooseStream();
  if (!stream_) return;
  if (!stream_->failure().ok()) return OnStreamEnded(stream_->failure());
  if (stream_->Serve(parts_.audience)) parts_.gate.CheckClients();
  SubscriberSet::News news = stream_->News();
  news.epoch = parts_.audience.serving() ? store()->head.epoch : 0;
  if (parts_.audience.Announce(news) && direct()) parts_.on_listing_changed();
  if (!stream_->fresh()) return;
  // Letting one in can end another.
  for (auto it = outside_.begin(); it != outside_.end();) {
    const Seat::Key key = *it;
    if (const Rider& rider = riders_.at(key); MayEnter(rider)) {
      outside_.erase(it);
      parts_.gate.Admit(rider.subscription->seat, true);
    }
    it = outside_.upper_bound(key);
  }
}

}  // namespace mirrorbus::broker
