// The part of a topic whose home is another broker, or a direct publisher. The subscribers here
// share one copy of the state. All that clients ask goes to the home, which decides.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "brokers/topic/remote/forwarded_requests.h"
#include "brokers/topic/remote/upstream_replica.h"
#include "brokers/topic/subscribers/subscription_table.h"

namespace mirrorbus::broker {

// Each subscription is *offered* to the home, which admits it with a Seated note. It is served once
// the copy here has caught up with what the home had at that moment.
class RemoteTopic final : public TopicPart,
                          Uplink::ChannelOwner,
                          public SubscriptionTable::Forwarder {
 public:
  // No subscriber is being served. `uplink` is null while the home is not known.
  RemoteTopic(const std::string& name, const TopicContext& context, TopicEvents& events,
              SubscriptionTable& subscriptions, SubscriberSet& subscribers, Uplink* uplink)
      : ChannelOwner(uplink),
        name_(name),
        context_(context),
        events_(events),
        subscriptions_(subscriptions),
        subscribers_(subscribers),
        requests_(name, context, events, uplink) {}

  const state::Store* store() const override { return copy_ ? copy_->replica().store() : nullptr; }
  // A direct publisher has no directory, so its relay lists the topics that it holds.
  bool listed() const override { return direct() && store() != nullptr; }
  bool has_publisher() const override { return copy_ && copy_->Status().publishers_epoch != 0; }
  // Until the home has said otherwise, the topic is taken to need admission.
  bool admits() const override {
    return !direct() && (store() == nullptr || subscribers_.status().admits);
  }
  bool in_use() const override { return !requests_.empty(); }
  bool at_rest() const override { return requests_.at_rest(); }
  bool HeldBy(uint64_t session, std::string_view /*user*/) const override {
    return requests_.HasPublisher(session);
  }
  IngestCounters counters() const override;
  void Publish(PublisherRequest request) override { requests_.Publish(request); }
  void Remove(ChannelId id, const Requester& requester) override {
    requests_.Remove(id, requester);
  }
  void OnVerdict(ChannelId id, const fb::Verdict& verdict) override {
    requests_.OnVerdict(id, verdict);
  }
  void ForwardInputs(ChannelId id, const fb::Inputs& inputs) override;
  void Leave(ChannelId id, bool deliberate, Duration keep) override;
  void RefusePublishersIf(const PublisherCheck& check) override {
    requests_.RefusePublishersIf(check);
  }
  void Sweep() override;
  void Dissolve() override;

  // A smaller copy has been enough for a while, so ProcessPending would change to one.
  bool ShrinkDue() const { return context_.now >= shrink_at_; }
  // Chooses the copy, announces its status, and serves the subscribers that it has caught up with.
  void ProcessPending();

 private:
  // Newcomers have no state to show yet, so they go before those that are offered again.
  enum class OfferPriority { kNewcomer, kRepeat };
  struct Offer {
    const Subscription* subscription = nullptr;
    uint32_t upstream_channel = 0;
    std::optional<Need> need;    // Once the home has admitted it.
    sync::Position admitted_at;  // Where the home's state then was.
    bool replayed = false;       // It is older than the uplink's session.
  };

  void OnAdded(const Subscription& subscription) override;
  void OnRemoved(ChannelId id, bool deliberate) override;
  void OnView(ChannelId id) override;
  void OnCredential(ChannelId id) override;
  void OnUp() override;
  void OnDown() override;
  bool ReleaseSome(size_t& work) override;
  void OnRoom() override;
  void OnNote(uint32_t channel, const fb::Note& note) override;

  // 0 if the offer has none, or only one of a session that has ended.
  uint32_t UpstreamChannelOf(const Offer& offer) const {
    return linked() ? offer.upstream_channel : 0;
  }
  void SendOffer(Offer& offer);
  void OfferInNextSession(Offer& offer);
  void CloseUpstream(Offer& offer, bool lost);
  void SetAdmitted(Offer& offer, bool admitted);
  void OnAnswer(Offer& offer, const fb::Note& note);
  void ReopenPublishers();
  void EndSubscriptions(const absl::Status& cause);
  bool HasCaughtUp(const Offer& offer) const;
  Need Needed() const;
  void ChooseCopy();
  void Retire(std::shared_ptr<UpstreamReplica>& copy);

  const std::string& name_;
  const TopicContext& context_;
  TopicEvents& events_;
  SubscriptionTable& subscriptions_;
  SubscriberSet& subscribers_;
  ForwardedRequests requests_;

  std::map<ChannelId, Offer> offers_;  // One for each subscription.
  std::map<uint32_t, ChannelId> by_upstream_channel_;
  std::set<std::pair<OfferPriority, ChannelId>> unsent_;  // Offers that wait for room upstream.
  // The offers from this one on still stand as the uplink's last session left them.
  std::optional<ChannelId> next_release_;
  bool offers_paused_ = false;         // The home takes no more offers until the next Sweep.
  std::set<ChannelId> awaiting_copy_;  // Admitted, but the copy has yet to catch up with them.
  std::array<size_t, 3> needs_{};      // How many offers have each Need.
  // How many offers there were when their cells became too many for the home to list, or 0.
  size_t crowd_ = 0;

  std::shared_ptr<UpstreamReplica> copy_;
  std::shared_ptr<UpstreamReplica> next_copy_;  // It takes over once it is fresh.
  Time shrink_at_ = wire::kNever;
  IngestCounters past_;
};

}  // namespace mirrorbus::broker
