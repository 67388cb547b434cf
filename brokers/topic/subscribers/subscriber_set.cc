#include "brokers/topic/subscribers/subscriber_set.h"

#include <array>

#include "brokers/common/builtins.h"
#include "brokers/topic/views/lazy_values.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

// Trimming visits every subscriber, so with many it waits for as many commits.
constexpr size_t kSubscribersPerTrim = 64;
constexpr size_t kWorkPerSubscriber = 32;  // Beside 1 for each of its cells.
// A view is wide if this many like it make heavy work.
constexpr size_t kWideViewsPerHeavyWork = 1024;

// No other client can work this out, since none knows the session's number.
uint64_t ResumeTicketOf(ChannelId id) {
  const std::array<uint64_t, 2> key = {id.session, id.channel};
  return state::Hash({reinterpret_cast<const uint8_t*>(key.data()), sizeof key}) | 1;
}

}  // namespace

SubscriberSet::Subscriber* SubscriberSet::Find(ChannelId id) {
  const auto found = subscribers_.find(id);
  return found == subscribers_.end() ? nullptr : &found->second;
}

const sync::Sender* SubscriberSet::SenderOf(ChannelId id) const {
  const auto found = subscribers_.find(id);
  return found == subscribers_.end() ? nullptr : found->second.sender.get();
}

void SubscriberSet::Wake(const Subscriber& subscriber) const {
  context_.effects.Add(subscriber.id, effect::WakeSender{});
}

sync::Sender::Counters SubscriberSet::delivered() const {
  sync::Sender::Counters sum = departed_;
  for (const auto& [id, subscriber] : subscribers_) sum += subscriber.sender->counters();
  return sum;
}

const Subscription* SubscriberSet::OfClient(std::optional<ClientId> client) const {
  const auto found = client ? clients_.find(*client) : clients_.end();
  return found == clients_.end() ? nullptr : found->second;
}

bool SubscriberSet::MayUseClientId(ClientId client, std::string_view user) const {
  if (user.empty()) return true;  // A broker without users gives everyone every right.
  if (const Subscription* holder = OfClient(client); holder != nullptr && holder->user() != user)
    return false;
  const auto record = source_.ready() ? FindClientRecord(source_.store(), client) : std::nullopt;
  // A record from before the broker had users is nobody's yet.
  return !record || record->user.empty() || record->user == user;
}

std::optional<uint64_t> SubscriberSet::LastTaken(ClientId client, uint64_t log) const {
  if (!source_.ready() || source_.store().lent()) return std::nullopt;
  const auto record = FindClientRecord(source_.store(), client);
  return record && record->log == log ? std::optional<uint64_t>(record->taken) : std::nullopt;
}

void SubscriberSet::KeepTransfer(Subscriber& subscriber) {
  const uint64_t ticket = std::exchange(subscriber.resume_ticket, 0);
  if (by_resume_ticket_.erase(ticket) == 0 || !subscriber.sender->transferring()) return;
  subscriber.sender->PinHistory(context_.now);
  interrupted_.Add({ticket, subscriber.subscription.user(), subscriber.view.Remember(),
                    subscriber.sender->kept(), context_.now + sync::kTransferLife});
}

std::optional<InterruptedTransfers::Transfer> SubscriberSet::TakeTransfer(
    const Subscription& subscription) {
  if (subscription.resume == 0) return std::nullopt;
  // A client gives up on a silent link sooner than the broker does, so its old channel may be open.
  if (const auto old = by_resume_ticket_.find(subscription.resume); old != by_resume_ticket_.end())
    KeepTransfer(*old->second);
  auto transfer = interrupted_.Take(subscription.resume);
  if (!transfer || !transfer->Suits(subscription) ||
      (source_.ready() && source_.head().epoch != transfer->view.request.epoch)) {
    return std::nullopt;
  }
  return transfer;
}

void SubscriberSet::AddSubscriber(const Subscription& subscription, uint64_t ticket) {
  const ChannelId id = subscription.id;
  std::optional<InterruptedTransfers::Transfer> transfer = TakeTransfer(subscription);
  ViewRequest request = subscription.request;
  if (transfer) {
    const ViewRequest& former = transfer->view.request;
    request.step = std::max(request.epoch == former.epoch ? request.step : 0, former.step);
    request.epoch = former.epoch;
  }
  Subscriber& subscriber =
      subscribers_.try_emplace(id, subscription, std::move(request), *this).first->second;
  if (transfer) subscriber.view.Restore(transfer->view);
  subscriber.view.SetOffloader(&offloader_);
  CountWork(subscriber.view.cells());
  subscriber.sender = std::make_shared<sync::Sender>(
      subscriber.view, ticket, subscription.min_interval,
      transfer ? std::make_shared<sync::KeptFrames>(std::move(transfer->frames)) : nullptr);
  context_.effects.Add(id, effect::AttachSender{subscriber.sender});
  subscriber.sender_id = ticket;
  subscriber.resumed = transfer.has_value();
  const uint64_t resume_ticket = transfer ? transfer->ticket : ResumeTicketOf(id);
  if (by_resume_ticket_.try_emplace(resume_ticket, &subscriber).second)
    subscriber.resume_ticket = resume_ticket;
  by_view_[&subscriber.view] = &subscriber;
  if (subscriber.view.whole()) ListWhole(subscriber);
  if (subscription.request.stream) {
    streams_.push_back(&subscriber);
    relayed_.changed.insert(id.session);
    KeepFailoverHistory();
  }
  SendStatus(subscriber);
}

void SubscriberSet::Add(const Subscription& subscription, uint64_t ticket) {
  MB_INVARIANT(OfClient(subscription.request.client) == nullptr);
  if (subscription.relayed()) {
    relayed_.Add(subscription);
    CountWork(subscription.request.view ? subscription.request.view->size() : 0);
    const state::Head head = source_.ready() ? source_.head() : state::Head();
    context_.effects.Post(
        subscription.id,
        fb::SeatedT{.inside = true, .epoch = head.epoch, .commit = head.published});
  } else {
    AddSubscriber(subscription, ticket);
  }
  if (const std::optional<ClientId> client = subscription.request.client) {
    clients_[*client] = &subscription;
    authority_.SendPresence(subscription, fb::ClientState::Present);
  }
  OnViewsChanged();
}

void SubscriberSet::Remove(const Subscription& subscription, bool deliberate) {
  const ChannelId id = subscription.id;
  if (const std::optional<ClientId> client = subscription.request.client) {
    clients_.erase(*client);
    link_reports_.Remove(*client);
    authority_.SendPresence(subscription,
                            deliberate ? fb::ClientState::Left : fb::ClientState::Lost);
  }
  if (Subscriber* subscriber = Find(id)) {
    if (!deliberate) KeepTransfer(*subscriber);
    subscriber->keeps_pin = !deliberate && subscriber->sender->transferring();
    by_resume_ticket_.erase(subscriber->resume_ticket);
    departed_ += std::exchange(subscriber->sender, nullptr)->counters();
    context_.effects.Add(id, effect::DetachSender{});
    UnlistWhole(*subscriber);
    std::erase(streams_, subscriber);
    by_view_.erase(&subscriber->view);
    changing_view_.erase(id);
    restarting_.erase(id);
    leaving_.push_back(subscribers_.extract(id));
  } else {
    relayed_.Remove(id);
  }
  MB_INVARIANT(by_view_.size() == subscribers_.size() && whole_.size() <= subscribers_.size());
  DoPostponed();
}

// A subscriber's own word that the topic is claimed stands until somebody publishes, so that it
// outlasts restarts of the broker.
bool SubscriberSet::IsClaimedFor(const Subscription& subscription) const {
  return status_.claimed || (subscription.says_claimed && status_.epoch == 0);
}

void SubscriberSet::Suspend(Subscription& subscription) {
  subscription.says_claimed = IsClaimedFor(subscription);
  if (const Subscriber* subscriber = Find(subscription.id)) {
    subscription.request = subscriber->view.Resume();
    if (subscriber->wanted_cells) subscription.request.SetView(*subscriber->wanted_cells);
    subscription.resume = subscriber->resume_ticket;
    context_.effects.Post(subscription.id,
                          fb::ServingT{.claimed = subscription.says_claimed || status_.admits,
                                       .trouble = status_.trouble,
                                       .admits = status_.admits});
  } else {
    context_.effects.Post(subscription.id, fb::SeatedT{.inside = false});
  }
  Remove(subscription, /*deliberate=*/false);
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

void SubscriberSet::CountWork(size_t cells) {
  work_ += kWorkPerSubscriber + cells;
  if (Postpones()) offloader_.AskForTurn();
}

void SubscriberSet::DoPostponed(bool with_views) {
  while (!Postpones()) {
    if (!restarting_.empty()) {
      Restart(subscribers_.at(restarting_.extract(restarting_.begin()).value()));
    } else if (with_views && !changing_view_.empty()) {
      Subscriber& subscriber =
          subscribers_.at(changing_view_.extract(changing_view_.begin()).value());
      ChangeView(subscriber, *std::exchange(subscriber.wanted_cells, std::nullopt));
    } else if (relayed_.has_postponed()) {
      CountWork(relayed_.DoOnePostponed());
    } else if (!leaving_.empty()) {
      const Subscriber& left = leaving_.back().mapped();
      // A pin that stayed would fill the history, and merging that holds up the other subscribers.
      if (!left.keeps_pin) source_.PinHistory(left.sender_id, std::nullopt, context_.now);
      CountWork(left.view.cells());
      leaving_.pop_back();
    } else {
      break;
    }
  }
  OnViewsChanged();
}

void SubscriberSet::OnStateReadable() {
  work_ = 0;
  ContinueAnnouncing();
  CatchUpSomeViews();
  // A change of view would outdate the frame that was just made for it, and need another. So that
  // frame is sent, and the publisher's frames are taken, before views change at the next turn.
  DoPostponed(/*with_views=*/!std::exchange(made_frames_, false));
  if (!changing_view_.empty()) offloader_.AskForTurn();
  if (!std::exchange(offloader_.senders_wait, false)) return;
  for (auto& [id, subscriber] : subscribers_) {
    if (subscriber.view.TakeWaitingSender()) Wake(subscriber);
  }
}

void SubscriberSet::OnStateWritable() {
  if (std::exchange(index_wanted_, false) && source_.ready() && !index_.active()) {
    return offloader_.Start(
        this, [this] { index_.Build(source_.store()); }, [this] { OnIndexBuilt(); });
  }
  if (!std::exchange(offloader_.frames_deferred, false)) return;
  std::vector<sync::FrameSource*> deferred;
  for (auto& [id, subscriber] : subscribers_) {
    if (!subscriber.view.has_deferred_frame()) continue;
    subscriber.view.CatchUp();
    deferred.push_back(&subscriber.view);
  }
  made_frames_ = !deferred.empty();
  sync::FrameSource::MakeDeferredFrames(std::move(deferred), this);
}

bool SubscriberSet::PostponeIndex(const state::Store& store) {
  // Views that already wait for the index restart only in OnIndexBuilt, even if the store shrinks.
  if (!index_wanted_ && !offloader_.Heavy(store.entities())) return false;
  offloader_.AskForTurn();
  return index_wanted_ = true;
}

// Partial views have shown nothing while they waited for the index.
void SubscriberSet::OnIndexBuilt() {
  index_.MarkActive();
  for (auto& [id, subscriber] : subscribers_) {
    if (!subscriber.view.whole()) RestartSoon(subscriber);
  }
  relayed_.ReviewAllLater();
}

void SubscriberSet::RestartSoon(Subscriber& subscriber) {
  const ViewRequest& request = subscriber.subscription.request;
  if (!Postpones() || request.stream || request.IsWhole(source_.store()))
    return Restart(subscriber);
  subscriber.view.Pause();
  restarting_.insert(subscriber.id);
  offloader_.AskForTurn();
}

void SubscriberSet::Restart(Subscriber& subscriber) {
  subscriber.view.Restart();
  if (subscriber.view.whole()) {
    ListWhole(subscriber);
  } else {
    CountWork(subscriber.view.cells());
  }
  Wake(subscriber);
}

void SubscriberSet::ChangeView(Subscriber& subscriber, state::TieredCells cells) {
  CountWork(cells.cells.size());
  subscriber.view.SetView(std::move(cells));
  if (!subscriber.view.whole()) UnlistWhole(subscriber);
  Wake(subscriber);
}

void SubscriberSet::SetView(ChannelId id, state::TieredCells cells) {
  Subscriber* subscriber = Find(id);
  if (subscriber == nullptr) {
    relayed_.ReviewLater(id);
  } else if (Postpones() || subscriber->wanted_cells) {
    subscriber->wanted_cells = std::move(cells);
    changing_view_.insert(id);
  } else {
    ChangeView(*subscriber, std::move(cells));
  }
  DoPostponed();
}

void SubscriberSet::SetMinInterval(ChannelId id, Duration min_interval) {
  const Subscriber* subscriber = Find(id);
  if (subscriber == nullptr) return;
  subscriber->sender->SetMinInterval(min_interval);
  Wake(*subscriber);
}

void SubscriberSet::OnInputs(ChannelId id, const fb::Inputs& inputs) {
  if (Subscriber* subscriber = Find(id)) subscriber->view.OnInputs(inputs);
}

void SubscriberSet::OnViewsChanged() {
  if (!relayed_.changed.empty()) events_.MarkDirty();
  authority_.SendViewed(index_, offloader_.busy());
}

void SubscriberSet::ProcessPending() {
  if (relayed_.changed.empty() || offloader_.busy()) return;
  for (Subscriber* stream : streams_) {
    const uint64_t relay = stream->id.session;
    if (!relayed_.changed.contains(relay) || (source_.ready() && stream->view.whole())) continue;
    std::optional<state::CellSet> cells = relayed_.CellsOf(relay);
    if (std::exchange(stream->crowded, !cells) != !cells) SendStatus(*stream);
    if (cells) stream->view.SetStreamCells(*std::move(cells));
    // A relay's new subscriber waits until the relay has the present commit.
    stream->view.Refresh();
    Wake(*stream);
  }
  relayed_.changed.clear();
  OnViewsChanged();
}

void SubscriberSet::Sweep() {
  interrupted_.Expire(context_.now);
  if (offloader_.writable()) source_.ReleaseLatest();
}

void SubscriberSet::OnClientLinks(ChannelId id, const fb::ClientLinks& note) {
  const Subscription* subscription = relayed_.Find(id);
  if (subscription == nullptr || !subscription->request.client) return;
  wire::ForEach(note.clients(), [&](const fb::ClientLink& link) {
    link_reports_.OnRelayed(*subscription->request.client, sync::FromWire(link));
  });
}

// For a client behind a relay, the relay's figures are added to those of the relay's own link.
std::optional<ClientLink> SubscriberSet::LinkOf(ClientId client, ChannelId id) const {
  const Duration round_trip = context_.sessions.LinkOf(id).window().round_trip();
  if (round_trip == Duration::zero()) return std::nullopt;
  if (const sync::Sender* sender = SenderOf(id))
    return ClientLink{round_trip, sender->LagAt(context_.now)};
  const std::optional<ClientLink> link = link_reports_.Relayed(client);
  const auto stream = std::ranges::find(streams_, id.session,
                                        [](const Subscriber* each) { return each->id.session; });
  if (!link || stream == streams_.end()) return std::nullopt;
  return ClientLink{link->round_trip + round_trip,
                    link->lag + (*stream)->sender->LagAt(context_.now)};
}

std::vector<fb::ClientLink> SubscriberSet::TakeChangedLinks() {
  std::vector<fb::ClientLink> changed;
  if (!link_reports_.StartReport(context_.now)) return changed;
  for (const auto& [client, subscription] : clients_) {
    const std::optional<ClientLink> link = LinkOf(client, subscription->id);
    if (link && link_reports_.Report(client, *link)) changed.push_back(sync::ToWire(client, *link));
  }
  return changed;
}

void SubscriberSet::SendStatus(Subscriber& subscriber) const {
  subscriber.announced = announcements_;
  context_.effects.Post(
      subscriber.id,
      fb::ServingT{.epoch = status_.epoch,
                   .has_publisher = status_.publishers_epoch != 0,
                   .last_frame = subscriber.sender->last_frame(),
                   .current = status_.epoch != 0 && status_.epoch == status_.publishers_epoch,
                   .claimed = IsClaimedFor(subscriber.subscription),
                   .trouble = status_.trouble,
                   .admits = status_.admits,
                   .crowded = subscriber.crowded,
                   .ticket = subscriber.resume_ticket,
                   .resumed = subscriber.resumed});
}

bool SubscriberSet::Announce(const ServingStatus& status) {
  if (status == status_) return false;
  status_ = status;
  ++announcements_;
  next_to_hear_ = next_to_hear_.value_or(ChannelId{});
  ContinueAnnouncing();
  return true;
}

// It goes round from where it stopped, so a status that keeps changing still reaches everyone.
void SubscriberSet::ContinueAnnouncing() {
  if (!next_to_hear_) return;
  auto it = subscribers_.lower_bound(*std::exchange(next_to_hear_, std::nullopt));
  for (size_t left = subscribers_.size(), work = 0; left > 0; --left, ++it) {
    if (it == subscribers_.end()) it = subscribers_.begin();
    if (it->second.announced == announcements_) continue;
    if (offloader_.Heavy(work)) {
      next_to_hear_ = it->first;
      return offloader_.AskForTurn();
    }
    work += kWorkPerSubscriber;
    SendStatus(it->second);
  }
}

void SubscriberSet::SetAuthority(std::optional<ChannelId> authority) {
  authority_.SetAuthority(authority, clients_);
  if (!authority) return;
  link_reports_.ForgetReported();
  OnViewsChanged();
}

void SubscriberSet::StopServing() {
  if (!source_.ready()) return;
  if (offloader_.BusyFor(this)) offloader_.Finish();
  source_.Reset(nullptr);
  restarting_.clear();
  lagging_.clear();
  interrupted_.ForgetSteps();
  index_.Deactivate();
  sections_.Clear();
}

void SubscriberSet::Serve(const state::Store& store, bool stored) {
  writer_pacing_ = stored ? std::optional(WriterPacing()) : std::nullopt;
  source_.Reset(&store);
  interrupted_.ForgetSteps();
  commit_ = store.head.commit;
  failover_history_.Restart(commit_);
  relayed_.ReviewAllLater();
  for (const Subscriber* stream : streams_) relayed_.changed.insert(stream->id.session);
  whole_.clear();
  for (auto& [id, subscriber] : subscribers_) RestartSoon(subscriber);
  DoPostponed();
  ProcessPending();
  OnViewsChanged();
}

void SubscriberSet::Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now,
                            std::optional<std::span<const Cell>> entered) {
  const state::History& history = source_.history();
  const bool merges =
      source_.MustMerge(changes) && offloader_.Heavy(history.WorkAfter(history.oldest_base()));
  if (!merges && !(index_.active() && offloader_.Heavy(frame.work)))
    return FanOut(frame, changes, now, index_.Update(changes, entered), entered.has_value());
  struct Commit {
    wire::Frame frame;  // `entered` points into it.
    state::ChangeSet changes;
    CellIndex::TouchedViewers touched;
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
        FanOut(commit->frame, commit->changes, now, commit->touched, entered.has_value());
      });
}

bool SubscriberSet::IsWide(size_t cells) const {
  return offloader_.Heavy(cells * kWideViewsPerHeavyWork);
}

std::vector<SubscriberView*> SubscriberSet::ViewsToTell(const CellIndex::TouchedViewers& touched,
                                                        bool regrouped) {
  std::vector<SubscriberView*> views;
  // Where the lists name each viewer many times, it is quicker to let every view look for itself.
  const bool all = IsWide(touched.places / std::max<size_t>(subscribers_.size(), 1));
  if (!all) {
    views.reserve(touched.places);
    for (const ViewerList* list : touched.lists) list->AppendTo(views);
  }
  for (auto it = subscribers_.begin(); (all || regrouped) && it != subscribers_.end(); ++it) {
    SubscriberView& view = it->second.view;
    if ((all && !view.whole()) || (regrouped && view.lacking())) views.push_back(&view);
  }
  return views;
}

bool SubscriberSet::Tell(SubscriberView& view, const Subscriber& subscriber,
                         const CommitNews& news) {
  const bool queued = view.lags();
  view.OnCommit(news);
  if (queued || !view.lags()) return false;
  // A relay's stream never waits, since it has to bring a view with the commit that assigns it.
  if (!IsWide(view.cells()) || subscriber.subscription.request.stream) return view.CatchUp();
  if (!offloader_.Heavy(following_work_)) {
    following_work_ += view.cells();
    return view.CatchUp();
  }
  lagging_.push_back(subscriber.id);
  offloader_.AskForTurn();
  return false;
}

void SubscriberSet::CatchUpSomeViews() {
  for (following_work_ = 0; !lagging_.empty() && !offloader_.Heavy(following_work_);
       lagging_.pop_front()) {
    Subscriber* subscriber = Find(lagging_.front());
    if (subscriber == nullptr) continue;
    following_work_ += subscriber->view.cells();
    subscriber->view.CatchUp();
    Wake(*subscriber);
  }
  if (!lagging_.empty()) offloader_.AskForTurn();
}

void SubscriberSet::FanOut(const wire::Frame& frame, state::ChangeSet& changes, Time now,
                           const CellIndex::TouchedViewers& touched, bool regrouped) {
  CommitNews news = {.previous = std::exchange(commit_, frame.head.commit), .regrouped = regrouped};
  news.time = now;
  if (touched.places != 0) {
    news.lazy = ChangesLazyValues(changes, source_.store());
    news.reassigned = ReassignedBy(changes, source_.store());
  }
  source_.Advance(changes, &frame, now);
  sections_.Clear();
  for (const Subscriber* subscriber : whole_) Wake(*subscriber);
  std::vector<const Subscriber*> writers;
  for (SubscriberView* view : ViewsToTell(touched, regrouped)) {
    if (view->at() == commit_) continue;
    const auto subscriber = by_view_.find(view);
    if (subscriber == by_view_.end()) continue;  // It is in `leaving_`.
    if (!Tell(*view, *subscriber->second, news)) continue;
    if (writer_pacing_ && view->TouchedOwnCell()) writers.push_back(subscriber->second);
    Wake(*subscriber->second);
  }
  if (!writers.empty()) {
    const Time until = now + writer_pacing_->OnCommit(std::ssize(writers), now);
    for (const Subscriber* writer : writers)
      writer->sender->HoldPushesAfter(writer->view.head().commit, until);
  }
  // A view that a commit assigns reaches the relay in the same frame.
  if (source_.store().origin().assigns_views) {
    for (const ClientId client : index_.touched_relayed_clients()) {
      if (const Subscription* subscription = OfClient(client)) relayed_.Review(subscription->id);
    }
    ProcessPending();
  }
  OnViewsChanged();
  if (++commits_untrimmed_ > subscribers_.size() / kSubscribersPerTrim) TrimHistory(now);
}

void SubscriberSet::TrimHistory(Time now) {
  commits_untrimmed_ = 0;
  const bool large = source_.history().bytes() > context_.options.history_bytes / 2;
  uint64_t oldest = failover_history_.OldestBase(commit_, large, now);
  for (auto& [id, subscriber] : subscribers_)
    oldest = std::min(oldest, subscriber.view.TrimTo(subscriber.sender->oldest_base()));
  source_.TrimTo(oldest);
}

}  // namespace mirrorbus::broker
