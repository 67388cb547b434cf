#include "brokers/topic/subscribers/subscriber_set.h"

#include <array>

#include "brokers/common/builtins.h"
#include "brokers/topic/views/lazy_values.h"

namespace mirrorbus::broker {
namespace {

// Trimming visits every subscriber, so with many it waits for as many commits.
constexpr size_t kSubscribersPerTrim = 64;
constexpr size_t kMaxViewedBacklog = 256;
constexpr size_t kWorkPerSubscriber = 32;  // Beside 1 for each of its cells.
// More than a client takes to give up on a silent broker. Up to twice as much is kept.
constexpr Duration kFailoverHistory = std::chrono::seconds(5);
constexpr Duration kLinkReportInterval = std::chrono::milliseconds(500);

// Nobody else can know it, since nobody else knows the session.
uint64_t TicketOf(Seat seat) {
  const std::array<uint64_t, 2> key = {seat.key().first, seat.channel};
  return state::Hash({reinterpret_cast<const uint8_t*>(key.data()), sizeof key}) | 1;
}

}  // namespace

SubscriberSet::Subscriber* SubscriberSet::Find(Seat seat) {
  const auto found = subscribers_.find(seat.key());
  return found == subscribers_.end() ? nullptr : &found->second;
}

const Subscription* SubscriberSet::SubscriptionAt(Seat seat) {
  const Subscriber* subscriber = Find(seat);
  return subscriber != nullptr ? &subscriber->subscription : riders_.Find(seat);
}

void SubscriberSet::Wake(const Subscriber& subscriber) {
  subscriber.seat.peer->link.WakeSender(subscriber.seat.channel);
  subscriber.seat.peer->Wake();
}

sync::Sender::Counters SubscriberSet::delivered() const {
  sync::Sender::Counters sum = departed_;
  for (const auto& [key, subscriber] : subscribers_) sum += subscriber.sender->counters();
  return sum;
}

const Subscription* SubscriberSet::OfClient(std::optional<ClientId> client) const {
  const auto found = client ? clients_.find(*client) : clients_.end();
  return found == clients_.end() ? nullptr : found->second;
}

bool SubscriberSet::MayBe(ClientId client, std::string_view user) const {
  if (user.empty()) return true;  // It has every right.
  if (const Subscription* holder = OfClient(client); holder != nullptr && holder->user() != user)
    return false;
  const auto record = source_.ready() ? FindClientRecord(source_.store(), client) : std::nullopt;
  // A record from before the broker had users is nobody's yet.
  return !record || record->user.empty() || record->user == user;
}

void SubscriberSet::KeepTransfer(Subscriber& subscriber) {
  const uint64_t ticket = std::exchange(subscriber.ticket, 0);
  if (by_ticket_.erase(ticket) == 0 || !subscriber.sender->transferring()) return;
  subscriber.sender->PinHistory(now_);
  interrupted_.Add({ticket, subscriber.subscription.user(), subscriber.lens.Remember(),
                    subscriber.sender->kept(), now_ + sync::kTransferLife});
}

std::optional<InterruptedTransfers::Transfer> SubscriberSet::TakeTransfer(
    const Subscription& subscription) {
  if (subscription.resume == 0) return std::nullopt;
  // A client gives up on a silent link sooner than the broker does.
  if (const auto old = by_ticket_.find(subscription.resume); old != by_ticket_.end())
    KeepTransfer(*old->second);
  auto transfer = interrupted_.Take(subscription.resume);
  if (!transfer || !transfer->Suits(subscription) ||
      (source_.ready() && source_.head().epoch != transfer->lens.wish.epoch)) {
    return std::nullopt;
  }
  return transfer;
}

void SubscriberSet::AddSubscriber(const Subscription& subscription, uint64_t id) {
  const Seat seat = subscription.seat;
  std::optional<InterruptedTransfers::Transfer> transfer = TakeTransfer(subscription);
  ViewRequest wish = subscription.wish;
  if (transfer) {
    const ViewRequest& former = transfer->lens.wish;
    wish.step = std::max(wish.epoch == former.epoch ? wish.step : 0, former.step);
    wish.epoch = former.epoch;
  }
  Subscriber& subscriber =
      subscribers_.try_emplace(seat.key(), subscription, std::move(wish), *this).first->second;
  if (transfer) subscriber.lens.Restore(transfer->lens);
  subscriber.lens.SetOffloader(&offloader_);
  Spend(subscriber.lens.cells());
  subscriber.sender = &seat.peer->link.AddSender(
      seat.channel, subscriber.lens, id, subscription.min_interval,
      transfer ? std::make_shared<sync::KeptFrames>(std::move(transfer->frames)) : nullptr);
  subscriber.resumed = transfer.has_value();
  subscriber.ticket = transfer ? transfer->ticket : TicketOf(seat);
  if (!by_ticket_.try_emplace(subscriber.ticket, &subscriber).second) subscriber.ticket = 0;
  by_lens_[&subscriber.lens] = &subscriber;
  if (subscriber.lens.whole()) ListWhole(subscriber);
  if (subscription.wish.stream) {
    streams_.push_back(&subscriber);
    riders_.changed.insert(seat.key().first);
    KeepHistory();
  }
  Tell(subscriber);
}

void SubscriberSet::Add(const Subscription& subscription, uint64_t id) {
  const Seat seat = subscription.seat;
  if (subscription.rider()) {
    riders_.Add(subscription);
    Spend(subscription.wish.view ? subscription.wish.view->size() : 0);
    const state::Head head = source_.ready() ? source_.head() : state::Head();
    seat.peer->Post(fb::SeatedT{
        .channel = seat.channel, .inside = true, .epoch = head.epoch, .commit = head.published});
  } else {
    AddSubscriber(subscription, id);
  }
  if (const std::optional<ClientId> client = subscription.wish.client) {
    clients_[*client] = &subscription;
    TellPresence(subscription, fb::ClientState::Present);
  }
  TellViewed();
}

void SubscriberSet::Remove(Seat seat, bool deliberate) {
  const Subscription* subscription = SubscriptionAt(seat);
  if (subscription == nullptr) return;
  if (subscription->wish.client && clients_.erase(*subscription->wish.client) != 0) {
    link_reports_.Remove(*subscription->wish.client);
    TellPresence(*subscription, deliberate ? fb::ClientState::Left : fb::ClientState::Lost);
  }
  if (Subscriber* subscriber = Find(seat)) {
    if (!deliberate) KeepTransfer(*subscriber);
    by_ticket_.erase(subscriber->ticket);
    departed_ += subscriber->sender->counters();
    seat.peer->link.RemoveSender(seat.channel);
    UnlistWhole(*subscriber);
    std::erase(streams_, subscriber);
    by_lens_.erase(&subscriber->lens);
    wanting_views_.erase(seat.key());
    restarting_.erase(seat.key());
    leaving_.push_back(subscribers_.extract(seat.key()));
  } else {
    riders_.Remove(seat);
  }
  CatchUp();
}

void SubscriberSet::ListWhole(Subscriber& subscriber) {
  subscriber.whole_place = whole_.size();
  whole_.push_back(&subscriber);
}

void SubscriberSet::UnlistWhole(const Subscriber& subscriber) {
  const size_t place = subscriber.whole_place;
  if (place >= whole_.size() || whole_[place] != &subscriber) return;
  whole_[place] = whole_.back();
  whole_[place]->whole_place = place;
  whole_.pop_back();
}

void SubscriberSet::Spend(size_t cells) {
  work_ += kWorkPerSubscriber + cells;
  if (Postpones()) offloader_.AskForTurn();
}

void SubscriberSet::CatchUp(bool with_views) {
  while (!Postpones()) {
    if (!restarting_.empty()) {
      Restart(subscribers_.at(restarting_.extract(restarting_.begin()).value()));
    } else if (with_views && !wanting_views_.empty()) {
      Subscriber& subscriber =
          subscribers_.at(wanting_views_.extract(wanting_views_.begin()).value());
      ShowView(subscriber, *std::exchange(subscriber.wanted_view, std::nullopt));
    } else if (riders_.behind()) {
      Spend(riders_.CatchUp());
    } else if (!leaving_.empty()) {
      Spend(leaving_.back().mapped().lens.cells());
      leaving_.pop_back();
    } else {
      break;
    }
  }
  TellViewed();
}

void SubscriberSet::OnStateReadable() {
  work_ = 0;
  // A change of view would outdate the frame that was just made for it, and order another. So that
  // frame is sent, and the publisher's frames are taken, before views change at the next turn.
  CatchUp(/*with_views=*/!std::exchange(filled_orders_, false));
  if (!wanting_views_.empty()) offloader_.AskForTurn();
  for (auto& [key, subscriber] : subscribers_) {
    if (subscriber.lens.TakeWaitingSender()) Wake(subscriber);
  }
}

void SubscriberSet::OnStateWritable() {
  if (std::exchange(index_wanted_, false) && source_.ready() && !index_.active()) {
    return offloader_.Start(
        this, [this] { index_.Build(source_.store()); },
        [this] {
          index_.MarkActive();
          RestartViews();
        });
  }
  std::vector<sync::FrameSource*> ordered;
  for (auto& [key, subscriber] : subscribers_) {
    if (subscriber.lens.has_deferred_frame()) ordered.push_back(&subscriber.lens);
  }
  filled_orders_ = !ordered.empty();
  sync::FrameSource::MakeDeferredFrames(std::move(ordered), this);
}

bool SubscriberSet::PutOffIndex(const state::Store& store) {
  if (!offloader_.Heavy(store.entities())) return false;
  offloader_.AskForTurn();
  return index_wanted_ = true;
}

// They have waited for the index, and shown nothing.
void SubscriberSet::RestartViews() {
  for (auto& [key, subscriber] : subscribers_) {
    if (!subscriber.lens.whole()) RestartSoon(subscriber);
  }
  riders_.ReviewAll();
}

void SubscriberSet::RestartSoon(Subscriber& subscriber) {
  const ViewRequest& wish = subscriber.subscription.wish;
  if (!Postpones() || wish.stream || wish.IsWhole(source_.store())) return Restart(subscriber);
  subscriber.lens.Pause();
  restarting_.insert(subscriber.seat.key());
  offloader_.AskForTurn();
}

void SubscriberSet::Restart(Subscriber& subscriber) {
  subscriber.lens.Restart();
  if (subscriber.lens.whole()) {
    ListWhole(subscriber);
  } else {
    Spend(subscriber.lens.cells());
  }
  Wake(subscriber);
}

// Its own word stands until somebody publishes, so that it outlasts restarts.
bool SubscriberSet::Claimed(const Subscription& subscription) const {
  return news_.claimed || (subscription.says_claimed && news_.epoch == 0);
}

void SubscriberSet::Suspend(Subscription& subscription) {
  const Seat seat = subscription.seat;
  subscription.says_claimed = Claimed(subscription);
  if (const Subscriber* subscriber = Find(seat)) {
    subscription.wish = subscriber->lens.Resume();
    if (subscriber->wanted_view) subscription.wish.view = subscriber->wanted_view;
    subscription.resume = subscriber->ticket;
    seat.peer->Post(fb::ServingT{.channel = seat.channel,
                                 .claimed = subscription.says_claimed || news_.admits,
                                 .trouble = news_.trouble,
                                 .admits = news_.admits});
  } else {
    seat.peer->Post(fb::SeatedT{.channel = seat.channel});
  }
  Remove(seat, /*deliberate=*/false);
}

void SubscriberSet::ShowView(Subscriber& subscriber, state::CellSet cells) {
  Spend(cells.size());
  subscriber.lens.SetView(std::move(cells));
  if (!subscriber.lens.whole()) UnlistWhole(subscriber);
  Wake(subscriber);
}

void SubscriberSet::SetView(Seat seat, state::CellSet cells) {
  Subscriber* subscriber = Find(seat);
  if (subscriber == nullptr) {
    riders_.ReviewLater(seat);
  } else if (Postpones() || subscriber->wanted_view) {
    subscriber->wanted_view = std::move(cells);
    wanting_views_.insert(seat.key());
  } else {
    ShowView(*subscriber, std::move(cells));
  }
  CatchUp();
}

void SubscriberSet::SetMinInterval(Seat seat, Duration min_interval) {
  if (Find(seat) == nullptr) return;
  seat.peer->link.WakeSender(seat.channel)->SetMinInterval(min_interval);
  seat.peer->Wake();
}

void SubscriberSet::OnClientLinks(Seat seat, const fb::ClientLinks& note) {
  const Subscription* rider = riders_.Find(seat);
  if (rider == nullptr || !rider->wish.client) return;
  wire::ForEach(note.clients(), [&](const fb::ClientLink& link) {
    link_reports_.OnRelayed(*rider->wish.client, sync::FromWire(link));
  });
}

std::optional<ClientLink> SubscriberSet::LinkOf(ClientId client, const Subscription& subscription) {
  const Duration round_trip = subscription.seat.peer->link.window().round_trip();
  if (round_trip == Duration::zero()) return std::nullopt;
  if (const Subscriber* subscriber = Find(subscription.seat))
    return ClientLink{round_trip, subscriber->sender->LagAt(now_)};
  std::optional<ClientLink> link = link_reports_.Relayed(client);
  const auto stream = std::ranges::find(streams_, subscription.seat.peer,
                                        [](const Subscriber* each) { return each->seat.peer; });
  if (!link || stream == streams_.end()) return std::nullopt;
  return ClientLink{link->round_trip + round_trip, link->lag + (*stream)->sender->LagAt(now_)};
}

void SubscriberSet::Sweep(const std::function<void(Seat, const fb::ClientLink&)>& tell_home) {
  interrupted_.Expire(now_);
  if (offloader_.writable()) source_.ReleaseLatest();
  const bool wanted = tell_home || (authority_ && !authority_->peer->is_host() &&
                                    authority_->peer->link.notes_unread() < kMaxViewedBacklog);
  if (!wanted || now_ < next_link_report_) return;
  next_link_report_ = now_ + kLinkReportInterval;
  fb::ClientLinksT note;
  for (const auto& [client, subscription] : clients_) {
    const std::optional<ClientLink> link = LinkOf(client, *subscription);
    if (!link || !link_reports_.IsNews(client, *link)) continue;
    note.clients.push_back(sync::ToWire(client, *link));
    if (tell_home) tell_home(subscription->seat, note.clients.back());
  }
  if (tell_home || note.clients.empty()) return;
  note.channel = authority_->channel;
  authority_->peer->Post(std::move(note));
}

void SubscriberSet::Settle() {
  if (riders_.changed.empty() || offloader_.busy()) return;
  for (Subscriber* stream : streams_) {
    const uint64_t relay = stream->seat.key().first;
    if (!riders_.changed.contains(relay) || (source_.ready() && stream->lens.whole())) continue;
    std::optional<state::CellSet> cells = riders_.CellsOf(relay);
    if (std::exchange(stream->crowded, !cells) != !cells) Tell(*stream);
    if (cells) stream->lens.Carry(*std::move(cells));
    // A new rider waits for the present commit.
    stream->lens.Refresh();
    Wake(*stream);
  }
  riders_.changed.clear();
  TellViewed();
}

std::optional<uint64_t> SubscriberSet::TakenOf(Seat seat, uint64_t log) {
  const Subscription* subscription = SubscriptionAt(seat);
  if (subscription == nullptr || !subscription->wish.client || !source_.ready() ||
      source_.store().lent())
    return std::nullopt;
  const auto record = FindClientRecord(source_.store(), *subscription->wish.client);
  return record && record->log == log ? std::optional<uint64_t>(record->taken) : std::nullopt;
}

void SubscriberSet::Forward(Seat seat, const fb::Inputs& inputs) {
  const Subscription* subscription = SubscriptionAt(seat);
  if (subscription == nullptr || !subscription->wish.client) return;
  if (!authority_ || !HasRoomForInputs(authority_->peer->link) || !FitsInANote(inputs)) {
    ++inputs_dropped_;
    return;
  }
  fb::InputsT copy = wire::CopyOf(inputs);
  copy.channel = authority_->channel;
  copy.client = static_cast<uint64_t>(*subscription->wish.client);
  copy.user = subscription->user();
  authority_->peer->PostSoon(std::move(copy));
}

void SubscriberSet::Tell(const Subscriber& subscriber) const {
  subscriber.seat.peer->Post(
      fb::ServingT{.channel = subscriber.seat.channel,
                   .epoch = news_.epoch,
                   .has_publisher = news_.publishers_epoch != 0,
                   .last_frame = subscriber.sender->last_frame(),
                   .current = news_.epoch != 0 && news_.epoch == news_.publishers_epoch,
                   .claimed = Claimed(subscriber.subscription),
                   .trouble = news_.trouble,
                   .admits = news_.admits,
                   .crowded = subscriber.crowded,
                   .ticket = subscriber.ticket,
                   .resumed = subscriber.resumed});
}

bool SubscriberSet::Announce(const News& news) {
  if (news == news_) return false;
  news_ = news;
  for (const auto& [key, subscriber] : subscribers_) Tell(subscriber);
  return true;
}

void SubscriberSet::TellPresence(const Subscription& subscription, fb::ClientState state) const {
  if (!authority_) return;
  fb::PresenceT presence{.channel = authority_->channel};
  presence.clients.emplace_back(static_cast<uint64_t>(*subscription.wish.client),
                                subscription.opener, state);
  presence.users.push_back(subscription.user());
  presence.claims.push_back(subscription.asker.claims_json());
  authority_->peer->Post(std::move(presence));
}

void SubscriberSet::PostViewed(const std::map<Cell, bool>& cells, bool afresh) const {
  fb::ViewedT note{.channel = authority_->channel, .afresh = afresh};
  for (const auto& [cell, viewed] : cells) {
    (viewed ? note.gained : note.lost).push_back(cell);
    if (note.gained.size() + note.lost.size() < kMaxViewCells) continue;
    note.more = true;
    authority_->peer->Post(std::exchange(note, {.channel = authority_->channel}));
  }
  authority_->peer->Post(std::move(note));
}

void SubscriberSet::TellViewed() {
  if (!riders_.changed.empty()) stir_();
  if (all_viewed_due_) {
    if (offloader_.busy()) return;
    all_viewed_due_ = false;
    index_.TakeViewedChanges();
    std::map<Cell, bool> viewed;
    for (const Cell cell : index_.Viewed()) viewed[cell] = true;
    return PostViewed(viewed, true);
  }
  // Changes that wait here cancel out, where notes would pile up. A commit brings us back.
  if (authority_ && authority_->peer->link.notes_unread() >= kMaxViewedBacklog) return;
  const std::map<Cell, bool> changes = index_.TakeViewedChanges();
  if (authority_ && !changes.empty()) PostViewed(changes, false);
}

void SubscriberSet::SetAuthority(std::optional<Seat> authority) {
  authority_ = authority;
  all_viewed_due_ = authority.has_value();
  if (!authority) return;
  link_reports_.ForgetTold();
  fb::PresenceT presence{.channel = authority->channel, .afresh = true};
  for (const auto& [client, subscription] : clients_) {
    presence.clients.emplace_back(static_cast<uint64_t>(client), subscription->opener,
                                  fb::ClientState::Present);
    presence.users.push_back(subscription->user());
    presence.claims.push_back(subscription->asker.claims_json());
  }
  authority->peer->Post(std::move(presence));
  TellViewed();
}

void SubscriberSet::StopServing() {
  if (!source_.ready()) return;
  if (offloader_.BusyFor(this)) offloader_.Finish();
  source_.Reset(nullptr);
  restarting_.clear();
  interrupted_.ForgetSteps();
  index_.Deactivate();
  sections_.Clear();
}

void SubscriberSet::Serve(const state::Store& store) {
  source_.Reset(&store);
  interrupted_.ForgetSteps();
  commit_ = kept_from_ = next_kept_from_ = store.head.commit;
  riders_.ReviewAll();
  for (const Subscriber* stream : streams_) riders_.changed.insert(stream->seat.key().first);
  whole_.clear();
  for (auto& [key, subscriber] : subscribers_) RestartSoon(subscriber);
  Settle();
  TellViewed();
}

void SubscriberSet::Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now,
                            std::optional<std::span<const Cell>> entered) {
  const bool merges =
      source_.MustMerge(changes) &&
      offloader_.Heavy(source_.history().WorkAfter(source_.history().oldest_base()));
  if (!merges && !(index_.active() && offloader_.Heavy(frame.work)))
    return ShowCommit(frame, changes, now, index_.Update(changes, entered), entered.has_value());
  struct Commit {
    wire::Frame frame;  // `entered` points into it.
    state::ChangeSet changes;
    std::vector<SubscriberView*> touched;
    state::ChangeSet merged;
  };
  const auto commit = std::make_shared<Commit>(Commit{frame, std::exchange(changes, {})});
  offloader_.Start(
      this,
      [this, commit, entered, merges] {
        commit->touched = index_.Update(commit->changes, entered);
        if (merges) commit->merged = source_.MergedHistory();
      },
      [this, commit, entered, merges, now] {
        if (merges) source_.ReplaceWithMerged(std::move(commit->merged));
        ShowCommit(commit->frame, commit->changes, now, std::move(commit->touched),
                   entered.has_value());
      });
}

void SubscriberSet::ShowCommit(const wire::Frame& frame, state::ChangeSet& changes, Time now,
                               std::vector<SubscriberView*> touched, bool regrouped) {
  const uint64_t previous = std::exchange(commit_, frame.head.commit);
  const bool lazy = !touched.empty() && ChangesLazyValues(changes, source_.store());
  source_.Advance(changes, &frame, now);
  sections_.Clear();
  for (const Subscriber* subscriber : whole_) Wake(*subscriber);
  for (auto it = subscribers_.begin(); regrouped && it != subscribers_.end(); ++it) {
    if (it->second.lens.lacking()) touched.push_back(&it->second.lens);
  }
  for (SubscriberView* lens : touched) {
    if (lens->at() == commit_) continue;
    const auto subscriber = by_lens_.find(lens);
    if (subscriber == by_lens_.end()) continue;  // It is leaving.
    lens->OnCommit(previous, regrouped, lazy);
    Wake(*subscriber->second);
  }
  // A view that a commit assigns reaches the relay in the same frame.
  if (source_.store().origin().assigns_views) {
    for (const ClientId client : index_.touched_riders()) {
      if (const Subscription* rider = OfClient(client)) riders_.Review(rider->seat);
    }
    Settle();
  }
  TellViewed();
  if (++commits_untrimmed_ > subscribers_.size() / kSubscribersPerTrim) Trim(now);
}

void SubscriberSet::Trim(Time now) {
  commits_untrimmed_ = 0;
  if (keeps_history_ && (now >= next_keep_ || source_.history().bytes() > history_bytes_ / 2)) {
    kept_from_ = std::exchange(next_kept_from_, commit_);
    next_keep_ = now + kFailoverHistory;
  }
  uint64_t oldest = keeps_history_ ? kept_from_ : UINT64_MAX;
  for (auto& [key, subscriber] : subscribers_) {
    oldest = std::min(oldest, subscriber.lens.TrimTo(subscriber.sender->oldest_base()));
  }
  source_.TrimTo(oldest);
}

}  // namespace mirrorbus::broker
