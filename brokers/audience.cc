#include "brokers/audience.h"

#include "absl/strings/str_cat.h"
#include "lib/wire/identity.h"

namespace mirrorbus::broker {
namespace {

constexpr uint64_t kMostIntervalUs = uint64_t{3600} * 1000 * 1000;
// Trimming visits every subscriber, so with many it waits for as many commits.
constexpr size_t kSubscribersPerTrim = 64;
constexpr size_t kMaxViewedBacklog = 256;

absl::StatusOr<state::CellSet> ReadView(const fb::View& view) {
  if (view.cells() == nullptr) return state::CellSet();
  if (view.cells()->size() > kMaxViewCells) {
    return absl::OutOfRangeError(absl::StrCat("a view has at most ", kMaxViewCells, " cells"));
  }
  // They may be misaligned.
  std::vector<Cell> cells(view.cells()->size());
  for (size_t i = 0; i < cells.size(); ++i)
    cells[i] = state::Load<Cell>(view.cells()->Data() + i * sizeof(Cell));
  return state::MakeCellSet(std::move(cells));
}

}  // namespace

Audience::Subscriber* Audience::Find(Seat seat) {
  const auto found = subscribers_.find(KeyOf(seat));
  return found == subscribers_.end() ? nullptr : &found->second;
}

void Audience::Wake(const Subscriber& subscriber) {
  subscriber.seat.peer->link.WakeFeed(subscriber.seat.channel);
  subscriber.seat.peer->Wake();
}

void Audience::Add(Seat seat, const fb::Subscribe& subscribe, bool holds_topic) {
  Lens::Wish wish{.everything = subscribe.everything(),
                  .epoch = subscribe.epoch(),
                  .step = std::min<uint64_t>(subscribe.commit(), INT64_MAX)};
  if (wish.everything && !holds_topic) {
    return seat.peer->End(
        seat.channel, absl::PermissionDeniedError("only its publisher may read all of a topic"));
  }
  if (subscribe.view() != nullptr) {
    absl::StatusOr<state::CellSet> view = ReadView(*subscribe.view());
    if (!view.ok()) return seat.peer->End(seat.channel, view.status());
    wish.view = *std::move(view);
  }
  if (subscribe.token() != nullptr) {
    const absl::StatusOr<ClientId> client = wire::ClientOf(
        {reinterpret_cast<const char*>(subscribe.token()->data()), subscribe.token()->size()});
    if (!client.ok()) return seat.peer->End(seat.channel, client.status());
    wish.client = *client;
  }
  const std::optional<ClientId> client = wish.client;
  Subscriber& subscriber =
      subscribers_.try_emplace(KeyOf(seat), seat, *this, std::move(wish)).first->second;
  subscriber.opener = subscribe.opener();
  subscriber.feed = &seat.peer->link.AddFeed(
      seat.channel, subscriber.lens, ++last_feed_,
      std::chrono::microseconds(std::min(subscribe.min_interval_us(), kMostIntervalUs)));
  by_lens_[&subscriber.lens] = &subscriber;
  if (subscriber.lens.whole()) whole_.push_back(&subscriber);
  Tell(subscriber);
  if (client) {
    if (const auto twin = clients_.find(*client); twin != clients_.end()) {
      const Seat old = twin->second;
      clients_.erase(twin);
      Remove(old, false);
      old.peer->End(old.channel,
                    absl::AbortedError("another mirror has joined with this client's token"));
    }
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
  seat.peer->link.RemoveFeed(seat.channel);
  std::erase(whole_, subscriber);
  by_lens_.erase(&subscriber->lens);
  subscribers_.erase(KeyOf(seat));
  TellViewed();
}

void Audience::SetView(Seat seat, const fb::View& view) {
  Subscriber* subscriber = Find(seat);
  if (subscriber == nullptr) return;
  absl::StatusOr<state::CellSet> cells = ReadView(view);
  if (!cells.ok()) {
    Remove(seat, true);
    return seat.peer->End(seat.channel, cells.status());
  }
  const bool was_whole = subscriber->lens.whole();
  subscriber->lens.SetView(*std::move(cells));
  if (was_whole && !subscriber->lens.whole()) std::erase(whole_, subscriber);
  Wake(*subscriber);
  TellViewed();
}

void Audience::Forward(Seat seat, const fb::Inputs& inputs) {
  const Subscriber* subscriber = Find(seat);
  if (subscriber == nullptr || !subscriber->lens.client()) return;
  size_t bytes = 0;
  wire::ForEach(inputs.entries(),
                [&bytes](const fb::Input& input) { bytes += wire::CostOf(input); });
  if (!authority_ || authority_->peer->link.notes_unread() >= kMaxAuthorityBacklog ||
      bytes > wire::kMaxInputsBytes) {
    ++inputs_dropped_;
    return;
  }
  fb::InputsT copy;
  inputs.UnPackTo(&copy);
  copy.channel = authority_->channel;
  copy.client = static_cast<uint64_t>(*subscriber->lens.client());
  authority_->peer->Post(std::move(copy));
}

void Audience::Tell(const Subscriber& subscriber) const {
  subscriber.seat.peer->Post(fb::ServingT{.channel = subscriber.seat.channel,
                                          .epoch = epoch_,
                                          .has_publisher = publishers_epoch_ != 0,
                                          .last_frame = subscriber.feed->last_frame(),
                                          .current = epoch_ != 0 && epoch_ == publishers_epoch_});
}

void Audience::Announce(uint64_t served_epoch, uint64_t publishers_epoch) {
  epoch_ = served_epoch;
  publishers_epoch_ = publishers_epoch;
  for (const auto& [key, subscriber] : subscribers_) Tell(subscriber);
}

void Audience::TellPresence(const Subscriber& subscriber, fb::ClientState state) const {
  if (!authority_) return;
  fb::PresenceT presence{.channel = authority_->channel};
  presence.clients.emplace_back(static_cast<uint64_t>(*subscriber.lens.client()), subscriber.opener,
                                state);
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
    presence.clients.emplace_back(static_cast<uint64_t>(client), Find(seat)->opener,
                                  fb::ClientState::Present);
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
