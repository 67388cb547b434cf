#include "brokers/audience.h"

#include "brokers/builtins.h"

namespace mirrorbus::broker {
namespace {

// Trimming visits every subscriber, so with many it waits for as many commits.
constexpr size_t kSubscribersPerTrim = 64;
constexpr size_t kMaxViewedBacklog = 256;

}  // namespace

Audience::Subscriber* Audience::Find(Seat seat) {
  const auto found = subscribers_.find(seat.key());
  return found == subscribers_.end() ? nullptr : &found->second;
}

void Audience::Wake(const Subscriber& subscriber) {
  subscriber.seat.peer->link.WakeFeed(subscriber.seat.channel);
  subscriber.seat.peer->Wake();
}

sync::Feed::Counters Audience::delivered() const {
  sync::Feed::Counters sum = departed_;
  for (const auto& [key, subscriber] : subscribers_) sum += subscriber.feed->counters();
  return sum;
}

std::optional<Seat> Audience::SeatOf(std::optional<ClientId> client) const {
  const auto found = client ? clients_.find(*client) : clients_.end();
  return found == clients_.end() ? std::nullopt : std::optional(found->second);
}

bool Audience::MayBe(ClientId client, std::string_view user) const {
  if (user.empty()) return true;  // It has every right.
  if (const std::optional<Seat> seat = SeatOf(client); seat && seat->peer->id.user != user)
    return false;
  const auto record = source_.ready() ? FindClientRecord(source_.store(), client) : std::nullopt;
  // A record from before the broker had users is nobody's yet.
  return !record || record->user.empty() || record->user == user;
}

void Audience::Add(const Subscription& subscription, uint64_t id) {
  const Seat seat = subscription.seat;
  Subscriber& subscriber = subscribers_.try_emplace(seat.key(), subscription, *this).first->second;
  subscriber.feed =
      &seat.peer->link.AddFeed(seat.channel, subscriber.lens, id, subscription.min_interval);
  by_lens_[&subscriber.lens] = &subscriber;
  if (subscriber.lens.whole()) whole_.push_back(&subscriber);
  Tell(subscriber);
  if (const std::optional<ClientId> client = subscription.wish.client) {
    clients_[*client] = seat;
    TellPresence(subscriber, fb::ClientState::Present);
  }
  TellViewed();
}

void Audience::Remove(Seat seat, bool deliberate) {
  const Subscriber* subscriber = Find(seat);
  if (subscriber == nullptr) return;
  if (subscriber->lens.client() && clients_.erase(*subscriber->lens.client()) != 0) {
    TellPresence(*subscriber, deliberate ? fb::ClientState::Left : fb::ClientState::Lost);
  }
  departed_ += subscriber->feed->counters();
  seat.peer->link.RemoveFeed(seat.channel);
  std::erase(whole_, subscriber);
  by_lens_.erase(&subscriber->lens);
  subscribers_.erase(seat.key());
  TellViewed();
}

void Audience::Suspend(Seat seat) {
  Remove(seat, /*deliberate=*/false);
  seat.peer->Post(fb::ServingT{.channel = seat.channel, .claimed = true, .admits = true});
}

void Audience::SetView(Seat seat, state::CellSet cells) {
  Subscriber* subscriber = Find(seat);
  if (subscriber == nullptr) return;
  const bool was_whole = subscriber->lens.whole();
  subscriber->lens.SetView(std::move(cells));
  if (was_whole && !subscriber->lens.whole()) std::erase(whole_, subscriber);
  Wake(*subscriber);
  TellViewed();
}

uint64_t Audience::PendingWith(Seat seat, const fb::Inputs& inputs) {
  const Subscriber* subscriber = Find(seat);
  const uint64_t count = inputs.entries() != nullptr ? inputs.entries()->size() : 0;
  if (count == 0 || subscriber == nullptr || !subscriber->lens.client() || !source_.ready())
    return count;
  const auto record = FindClientRecord(source_.store(), *subscriber->lens.client());
  if (!record || record->log != inputs.log() || inputs.first() <= record->taken) return count;
  return std::min<uint64_t>(inputs.first() - record->taken - 1, INT64_MAX) + count;
}

void Audience::Forward(Seat seat, const fb::Inputs& inputs) {
  const Subscriber* subscriber = Find(seat);
  if (subscriber == nullptr || !subscriber->lens.client()) return;
  size_t bytes = 0;
  wire::ForEach(inputs.entries(),
                [&bytes](const fb::Input& input) { bytes += wire::CostOf(input); });
  if (!authority_ || authority_->peer->link.notes_unread() >= kMaxAuthorityBacklog ||
      authority_->peer->link.note_bytes_unread() >= kMaxAuthorityBacklogBytes ||
      bytes > wire::kMaxInputsBytes) {
    ++inputs_dropped_;
    return;
  }
  fb::InputsT copy;
  inputs.UnPackTo(&copy);
  copy.channel = authority_->channel;
  copy.client = static_cast<uint64_t>(*subscriber->lens.client());
  copy.user = seat.peer->id.user;
  authority_->peer->PostSoon(std::move(copy));
}

void Audience::Tell(const Subscriber& subscriber) const {
  subscriber.seat.peer->Post(fb::ServingT{
      .channel = subscriber.seat.channel,
      .epoch = news_.epoch,
      .has_publisher = news_.publishers_epoch != 0,
      .last_frame = subscriber.feed->last_frame(),
      .current = news_.epoch != 0 && news_.epoch == news_.publishers_epoch,
      // Its own word stands until somebody publishes, so that it outlasts restarts.
      .claimed = news_.claimed || (subscriber.subscription.says_claimed && news_.epoch == 0),
      .trouble = news_.trouble,
      .admits = news_.admits});
}

bool Audience::Announce(const News& news) {
  if (news == news_) return false;
  news_ = news;
  for (const auto& [key, subscriber] : subscribers_) Tell(subscriber);
  return true;
}

void Audience::TellPresence(const Subscriber& subscriber, fb::ClientState state) const {
  if (!authority_) return;
  fb::PresenceT presence{.channel = authority_->channel};
  presence.clients.emplace_back(static_cast<uint64_t>(*subscriber.lens.client()),
                                subscriber.subscription.opener, state);
  presence.users.push_back(subscriber.seat.peer->id.user);
  authority_->peer->Post(std::move(presence));
}

void Audience::PostViewed(const std::map<Cell, bool>& cells, bool afresh) const {
  fb::ViewedT note{.channel = authority_->channel, .afresh = afresh};
  for (const auto& [cell, viewed] : cells) {
    (viewed ? note.gained : note.lost).push_back(cell);
    if (note.gained.size() + note.lost.size() < kMaxViewCells) continue;
    note.more = true;
    authority_->peer->Post(std::exchange(note, {.channel = authority_->channel}));
  }
  authority_->peer->Post(std::move(note));
}

void Audience::TellViewed() {
  // Changes that wait here cancel out, where notes would pile up. A commit brings us back.
  if (authority_ && authority_->peer->link.notes_unread() >= kMaxViewedBacklog) return;
  const std::map<Cell, bool> changes = index_.TakeViewedChanges();
  if (authority_ && !changes.empty()) PostViewed(changes, false);
}

void Audience::SetAuthority(std::optional<Seat> authority) {
  authority_ = authority;
  if (!authority) return;
  fb::PresenceT presence{.channel = authority->channel, .afresh = true};
  for (const auto& [client, seat] : clients_) {
    presence.clients.emplace_back(static_cast<uint64_t>(client), Find(seat)->subscription.opener,
                                  fb::ClientState::Present);
    presence.users.push_back(seat.peer->id.user);
  }
  authority->peer->Post(std::move(presence));
  index_.TakeViewedChanges();
  std::map<Cell, bool> viewed;
  for (const Cell cell : index_.Viewed()) viewed[cell] = true;
  PostViewed(viewed, true);
}

void Audience::StopServing() {
  if (!source_.ready()) return;
  source_.Reset(nullptr);
  index_.Deactivate();
  sections_.Clear();
}

void Audience::Serve(const state::Store& store) {
  source_.Reset(&store);
  commit_ = store.head.commit;
  whole_.clear();
  for (auto& [key, subscriber] : subscribers_) {
    subscriber.lens.Restart();
    if (subscriber.lens.whole()) whole_.push_back(&subscriber);
    Wake(subscriber);
  }
  TellViewed();
}

void Audience::Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  const uint64_t previous = std::exchange(commit_, frame.head.commit);
  const std::vector<Lens*> touched = index_.Update(changes);
  source_.Advance(changes, &frame, now);
  sections_.Clear();
  for (const Subscriber* subscriber : whole_) Wake(*subscriber);
  for (Lens* lens : touched) {
    if (lens->head().published == commit_) continue;
    lens->OnCommit(previous);
    Wake(*by_lens_[lens]);
  }
  TellViewed();
  if (++commits_untrimmed_ > subscribers_.size() / kSubscribersPerTrim) Trim();
}

void Audience::Trim() {
  commits_untrimmed_ = 0;
  uint64_t oldest = UINT64_MAX;
  for (auto& [key, subscriber] : subscribers_) {
    oldest = std::min(oldest, subscriber.lens.TrimTo(subscriber.feed->oldest_base()));
  }
  source_.TrimTo(oldest);
}

}  // namespace mirrorbus::broker
