#include "brokers/topic/remote/remote_topic.h"

#include <algorithm>

#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kOffersPerTurn = 64;
constexpr size_t kWorkPerRelease = 32;
constexpr size_t kCopiedCellsPerWork = wire::kBytesPerWork / sizeof(Cell);

}  // namespace

void RemoteTopic::Dissolve() {
  ReopenPublishers();
  for (auto& [id, offer] : offers_) CloseUpstream(offer, /*lost=*/true);
  subscriptions_.SuspendAll();
  Retire(next_copy_);
  Retire(copy_);
}

void RemoteTopic::ReopenPublishers() {
  requests_.ReopenAll();
  subscriptions_.ReopenTakeovers();
}

void RemoteTopic::Leave(ChannelId id, bool deliberate, Duration keep) {
  requests_.Leave(id, deliberate, keep);
  events_.ReviewListing(/*entry_changed=*/false);
  events_.MarkDirty();
}

IngestCounters RemoteTopic::counters() const {
  IngestCounters sum = past_;
  sum.inputs_dropped += requests_.inputs_dropped();
  for (const UpstreamReplica* copy : {copy_.get(), next_copy_.get()}) {
    if (copy != nullptr) sum = sum + copy->counters();
  }
  return sum;
}

void RemoteTopic::Retire(std::shared_ptr<UpstreamReplica>& copy) {
  if (!copy) return;
  past_ = past_ + copy->counters();
  std::exchange(copy, nullptr)->Close();
}

void RemoteTopic::CloseUpstream(Offer& offer, bool lost) {
  const uint32_t channel = std::exchange(offer.upstream_channel, 0);
  if (by_upstream_channel_.erase(channel) != 0) uplink_->Close(channel, lost);
}

void RemoteTopic::SetAdmitted(Offer& offer, bool admitted) {
  if (offer.need) --needs_[static_cast<size_t>(*std::exchange(offer.need, std::nullopt))];
  if (admitted) {
    const ViewRequest& request = offer.subscription->request;
    offer.need = request.everything ? Need::kEverything
                 : request.view     ? Need::kCells
                                    : Need::kPlain;
    ++needs_[static_cast<size_t>(*offer.need)];
    awaiting_copy_.insert(offer.subscription->id);
  } else {
    awaiting_copy_.erase(offer.subscription->id);
  }
  events_.MarkDirty();
}

void RemoteTopic::SendOffer(Offer& offer) {
  MB_INVARIANT(offer.upstream_channel == 0);
  const Subscription& subscription = *offer.subscription;
  if (!CanForward(subscription.requester, context_.broker_id)) return;
  // A direct publisher knows no subscribers, and those of a relay's stream ask for themselves.
  if (direct() || subscription.request.stream) return SetAdmitted(offer, true);
  fb::SubscribeT note;
  note.channel = offer.upstream_channel = uplink_->Open(*this);
  by_upstream_channel_[note.channel] = subscription.id;
  note.topic = name_;
  if (subscription.request.view)
    note.view = std::make_unique<fb::ViewT>(fb::ViewT{.cells = *subscription.request.view});
  note.token = subscription.token;
  note.opener = subscription.opener;
  note.everything = subscription.request.everything;
  note.maps = subscription.maps;
  note.claimed = subscription.says_claimed;
  note.credential = subscription.credential;
  note.replayed = offer.replayed || subscription.replayed;
  uplink_->Post(subscription.requester.Sign(std::move(note), context_.broker_id));
}

void RemoteTopic::OfferInNextSession(Offer& offer) {
  offer.replayed = true;
  unsent_.erase({OfferPriority::kNewcomer, offer.subscription->id});
  unsent_.emplace(OfferPriority::kRepeat, offer.subscription->id);
}

void RemoteTopic::OnAdded(const Subscription& subscription) {
  Offer& offer = offers_[subscription.id] = {&subscription};
  if (!linked()) return OfferInNextSession(offer);
  if (direct() || (unsent_.empty() && uplink_->HasRoom())) return SendOffer(offer);
  unsent_.emplace(OfferPriority::kNewcomer, subscription.id);
  AwaitRoom();
}

void RemoteTopic::OnRemoved(ChannelId id, bool deliberate) {
  const auto offer = offers_.extract(id);
  if (!offer) return;
  unsent_.erase({OfferPriority::kNewcomer, id});
  unsent_.erase({OfferPriority::kRepeat, id});
  SetAdmitted(offer.mapped(), false);
  CloseUpstream(offer.mapped(), /*lost=*/!deliberate);
}

void RemoteTopic::OnView(ChannelId id) {
  Offer& offer = offers_.at(id);
  if (offer.need) SetAdmitted(offer, true);
  if (const uint32_t channel = UpstreamChannelOf(offer); channel != 0)
    uplink_->Post(fb::ViewT{.channel = channel, .cells = *offer.subscription->request.view});
}

void RemoteTopic::OnCredential(ChannelId id) {
  const Offer& offer = offers_.at(id);
  if (const uint32_t channel = UpstreamChannelOf(offer); channel != 0)
    uplink_->Post(fb::RenewT{.channel = channel, .credential = offer.subscription->credential});
}

void RemoteTopic::ForwardInputs(ChannelId id, const fb::Inputs& inputs) {
  const auto offer = offers_.find(id);
  if (offer == offers_.end() || !offer->second.subscription->request.client) return;
  const uint32_t channel = UpstreamChannelOf(offer->second);
  if (channel == 0 || !HasRoomForInputs(uplink_->link()) || !FitsInANote(inputs)) {
    ++past_.inputs_dropped;
    return;
  }
  fb::InputsT copy = wire::CopyOf(inputs);
  copy.channel = channel;
  uplink_->Post(std::move(copy));
}

void RemoteTopic::Sweep() {
  requests_.Sweep();
  if (std::exchange(offers_paused_, false)) AwaitRoom();
  for (const fb::ClientLink& link : subscribers_.TakeChangedLinks()) {
    const ChannelId id = subscribers_.OfClient(ClientId{link.client()})->id;
    const uint32_t channel = UpstreamChannelOf(offers_.at(id));
    if (channel != 0 && HasRoomForInputs(uplink_->link()))
      uplink_->Post(fb::ClientLinksT{.channel = channel, .clients = {link}});
  }
}

void RemoteTopic::OnUp() {
  ReopenPublishers();
  direct() ? OnRoom() : AwaitRoom();
}

// The copy is asked for after the first offers, so that the home knows cells to give it.
void RemoteTopic::OnRoom() {
  for (size_t count = 0; count < kOffersPerTurn || direct(); ++count) {
    if (offers_paused_ || unsent_.empty()) break;
    SendOffer(offers_.at(unsent_.extract(unsent_.begin()).value().second));
  }
  if (copy_ && !copy_->open()) copy_->Open(*this, context_.now);
  if (!unsent_.empty() && !offers_paused_) AwaitRoom();
  events_.MarkDirty();
}

void RemoteTopic::OnDown() {
  offers_paused_ = false;
  Retire(next_copy_);
  ReopenPublishers();
  if (copy_) copy_->OnDown();
  next_release_ = ChannelId{};
  ReleaseLater();
}

// Nobody is served until the home has admitted them again: without its own cell, a client would
// take its writes for lost.
bool RemoteTopic::ReleaseSome(size_t& work) {
  for (auto it = offers_.lower_bound(*next_release_); it != offers_.end(); ++it) {
    auto& [id, offer] = *it;
    next_release_ = id;
    if (subscribers_.offloader().Heavy(work)) return false;
    const std::optional<state::CellSet>& view = offer.subscription->request.view;
    work += kWorkPerRelease + (view ? view->size() / kCopiedCellsPerWork : 0);
    CloseUpstream(offer, /*lost=*/true);
    SetAdmitted(offer, false);
    OfferInNextSession(offer);
    subscriptions_.OnHomeVerdict(id, false);
  }
  next_release_.reset();
  events_.MarkDirty();
  return true;
}

void RemoteTopic::OnNote(uint32_t channel, const fb::Note& note) {
  if (const auto id = by_upstream_channel_.find(channel); id != by_upstream_channel_.end())
    return OnAnswer(offers_.at(id->second), note);
  if (const fb::Outcome* outcome = note.body_as_Outcome())
    return EndSubscriptions(wire::StatusOf(*outcome));
  (next_copy_ && next_copy_->channel() == channel ? next_copy_ : copy_)->OnNote(note, context_.now);
}

void RemoteTopic::OnAnswer(Offer& offer, const fb::Note& note) {
  const ChannelId id = offer.subscription->id;
  const fb::Seated* seated = note.body_as_Seated();
  if (seated != nullptr && seated->later()) {
    CloseUpstream(offer, /*lost=*/true);
    unsent_.emplace(OfferPriority::kRepeat, id);
    offers_paused_ = true;
  } else if (seated != nullptr) {
    offer.admitted_at = {seated->epoch(), seated->commit()};
    SetAdmitted(offer, seated->inside());
    if (!seated->inside()) subscriptions_.OnHomeVerdict(id, false);
  } else if (const fb::Outcome* outcome = note.body_as_Outcome()) {
    subscriptions_.Remove(id, /*deliberate=*/true);
    context_.effects.End(id, wire::StatusOf(*outcome), outcome->paused());
  } else if (note.body_as_Reopen() != nullptr) {
    subscriptions_.Reopen(id);
  }
}

void RemoteTopic::EndSubscriptions(const absl::Status& cause) {
  while (!offers_.empty()) {
    const ChannelId id = offers_.begin()->first;
    subscriptions_.Remove(id, /*deliberate=*/true);
    context_.effects.End(id, cause);
  }
  Retire(next_copy_);
  Retire(copy_);
  events_.MarkDirty();
}

Need RemoteTopic::Needed() const {
  if (needs_[static_cast<size_t>(Need::kEverything)] != 0 || crowd_ != 0) return Need::kEverything;
  const bool authority = store() != nullptr && store()->origin().authority;
  return direct() || (needs_[static_cast<size_t>(Need::kPlain)] != 0 && !authority) ? Need::kPlain
                                                                                    : Need::kCells;
}

// A view's steps and a topic's commits do not compare, so a change between them takes a new copy.
void RemoteTopic::ChooseCopy() {
  if (!linked() || needs_ == decltype(needs_){}) {
    shrink_at_ = wire::kNever;
    return;
  }
  if (offers_.size() < crowd_ / 2 + 1) crowd_ = 0;
  if (crowd_ == 0 && ((copy_ && copy_->crowded()) || (next_copy_ && next_copy_->crowded())))
    crowd_ = offers_.size();
  const Need needed = Needed();
  const bool whole = store() != nullptr && !store()->view;
  const bool too_small = !copy_ || (needed > copy_->need() && !whole);
  const auto patience = std::min<Duration>(context_.options.unload_after, std::chrono::hours(24));
  shrink_at_ = whole && needed == Need::kCells ? std::min(shrink_at_, context_.now + patience)
                                               : wire::kNever;
  const bool change = too_small || ShrinkDue();
  if (next_copy_ && (!change || next_copy_->need() != needed)) Retire(next_copy_);
  if (!change) return;
  if (!next_copy_) {
    next_copy_ =
        std::make_shared<UpstreamReplica>(name_, needed, *uplink_, subscribers_.offloader(),
                                          context_.broker_id, [this] { ProcessPending(); });
    next_copy_->Open(*this, context_.now);
  }
  if (store() != nullptr && (!next_copy_->fresh() || next_copy_->crowded())) return;
  Retire(copy_);
  copy_ = std::move(next_copy_);
  shrink_at_ = wire::kNever;
}

// As at the home, a subscriber's first state is no older than its subscription, and has its cells.
bool RemoteTopic::HasCaughtUp(const Offer& offer) const {
  if (!subscribers_.serving()) return true;
  const state::Store& held = *store();
  if (held.head.epoch == offer.admitted_at.epoch && held.head.published < offer.admitted_at.commit)
    return false;
  const ViewRequest& request = offer.subscription->request;
  if (!held.view) return true;
  // Under an authority, a relay's stream has its subscribers' cells even if it asked for no view.
  if (request.stream && !request.view && !request.IsWhole(held)) return true;
  return !request.IsWhole(held) &&
         std::ranges::all_of(request.Allowed(held).cells,
                             [&held](Cell cell) { return state::Covers(*held.view, cell); });
}

void RemoteTopic::ProcessPending() {
  if (subscribers_.offloader().busy()) return;  // The topic is marked dirty when that step ends.
  if (next_release_) return;                    // The same goes for the last release.
  ChooseCopy();
  if (!copy_) return;
  if (!copy_->failure().ok()) return EndSubscriptions(copy_->failure());
  if (copy_->Serve(subscribers_)) subscriptions_.CheckClientIds();
  ServingStatus status = copy_->Status();
  status.epoch = subscribers_.serving() ? store()->head.epoch : 0;
  if (subscribers_.Announce(status) && direct()) events_.ReviewListing(/*entry_changed=*/true);
  if (!copy_->fresh()) return;
  // Serving one subscription can end another.
  for (auto it = awaiting_copy_.begin(); it != awaiting_copy_.end();) {
    const ChannelId id = *it;
    if (HasCaughtUp(offers_.at(id))) {
      awaiting_copy_.erase(it);
      subscriptions_.OnHomeVerdict(id, true);
    }
    it = awaiting_copy_.upper_bound(id);
  }
}

}  // namespace mirrorbus::broker
