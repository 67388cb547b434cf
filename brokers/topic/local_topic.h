// The part of a topic whose home is this broker: it elects the publisher, holds a replica of that
// publisher's state, and has the state stored if the topic is durable.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "brokers/topic/durable/durable_copy.h"
#include "brokers/topic/durable/stored_ownership.h"
#include "brokers/topic/ownership.h"
#include "brokers/topic/port/topic_part.h"
#include "brokers/topic/publishers/publisher_election.h"
#include "brokers/topic/subscribers/subscription_table.h"

namespace mirrorbus::broker {

// Subscribers are served from the replica or, in a durable topic, from the DurableCopy.
class LocalTopic final : public TopicPart, sync::Replica::Listener {
 public:
  // What storage has of the topic, and what this broker must show to write more.
  struct Tenure {
    std::optional<storage::TopicRecord> stored;
    uint64_t fence = 0;
    Time since;  // By the serving clock: from when a former holder has been able to return.
  };

  // Call SetService next.
  LocalTopic(const std::string& name, const TopicContext& context, TopicEvents& events,
             SubscriptionTable& subscriptions, SubscriberSet& subscribers, Tenure tenure,
             uint32_t seed);

  const state::Store* store() const override {
    return durable_ ? durable_->store() : replica_->store();
  }
  bool listed() const override {
    return has_publisher() || replica_->store() != nullptr || stored() != nullptr;
  }
  bool has_publisher() const override { return election_.holder().has_value(); }
  bool admits() const override {
    return ownership_.own().admits || (has_publisher() && holder().note.admits);
  }
  bool in_use() const override;
  bool at_rest() const override;
  bool HeldBy(uint64_t session, std::string_view user) const override {
    return has_publisher() && holder().id.session == session && holder().requester.user == user;
  }
  IngestCounters counters() const override { return past_ + IngestCounters::Of(*replica_); }
  void Publish(PublisherRequest request) override;
  void Remove(ChannelId id, const Requester& requester) override;
  void OnVerdict(ChannelId id, const fb::Verdict& verdict) override;
  void ForwardInputs(ChannelId id, const fb::Inputs& inputs) override;
  void Leave(ChannelId id, bool deliberate, Duration keep) override;
  void RefusePublishersIf(const PublisherCheck& check) override;
  void Sweep() override;
  void Dissolve() override;

  // Needs has_publisher().
  const Candidate& holder() const { return *election_.holder(); }
  bool durable() const { return durable_ != nullptr; }
  // Null unless a state of the topic is stored.
  const storage::TopicRecord* stored() const {
    return durable_ && durable_->stored() ? &*durable_->stored() : nullptr;
  }
  // There is something of the topic to remove, if only a stored record of its owner.
  bool exists() const { return listed() || stored_ownership_.holds(); }
  // Only the broker has written the topic, and it holds no map.
  bool vacant() const;
  size_t MemoryBytes() const;

  // False if the topic's state is too damaged for this subscription, whose channel is then ended.
  bool CheckServable(const Subscription& subscription) const;
  void SetService(const ServiceTerms& terms);
  // Forgets the state, stored or not. The topic has no publisher.
  void Clear();
  void OnTimer();
  Time Deadline() const;
  void OnStateWritable();

  // ---- Shared maps.
  bool MayHost() const;
  // One write to the topic's maps, such as a Clear, could be a heavy step.
  bool IsLarge() const;
  // Ends the channel of the broker's own authority, if that holds the topic.
  void EndHost();

  // ---- Storage.
  std::optional<storage::Job> TakeJob();
  void Finish(storage::Job& job);
  size_t Scrub(size_t budget);

 private:
  absl::Status Accept(const state::Store& offered) override;
  void OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) override;
  std::optional<sync::Position> ToAck(const sync::Position& held) const override;
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  bool TakesViews() const override { return false; }
  void OnDisturbed() override;
  void OnReplaced(const state::Store* old) override;
  void OnStepped() override;

  sync::Offloader& offloader() const { return subscribers_.offloader(); }
  Time serving_now() const { return context_.clock.At(context_.now); }
  std::string Describe() const;
  bool hosted() const { return has_publisher() && holder().from_host(); }
  bool all_stored() const { return !durable_ || durable_->settled(); }
  bool HasOwnershipJob() const;
  // Passes on where the topic now stands: to storage, subscribers and listings.
  void Update();
  void Apply(const PublisherElection::Decisions& decisions);
  void Reject(ChannelId id, PublisherElection::Rejection rejection);
  void RefusePublisher(ChannelId id, const Refusal& refusal);
  void DetachHolder(ChannelId id);
  void ProbeHolder();
  void WelcomeHolder();
  bool PrepareStorage();
  void MakeDurable(std::optional<storage::TopicRecord> stored);
  absl::Status RecordFault(std::optional<Refusal> refusal);
  void ResetReplica();
  void Complete(storage::Job& job);
  void OnErased(const absl::Status& outcome);

  const std::string& name_;
  const TopicContext& context_;
  Effects& effects_ = context_.effects;
  TopicEvents& events_;
  SubscriptionTable& subscriptions_;
  SubscriberSet& subscribers_;
  const uint64_t fence_;
  const uint32_t seed_;

  PublisherElection election_;
  Ownership ownership_;
  std::shared_ptr<sync::Replica> replica_;  // Never null. The holder's session steps it.
  std::unique_ptr<DurableCopy> durable_;    // It may point into the replica.
  StoredOwnership stored_ownership_;        // A DurableCopy's record takes its place.
  std::string storage_trouble_;             // Why the last write failed.
  std::vector<ChannelId> removers_;

  // ---- Of the holder.
  bool welcomed_ = false;     // It has heard that it is the holder, and its frames are taken.
  bool may_replace_ = false;  // Its state need not continue the stored one.
  uint64_t displaced_ = 0;
  std::optional<Refusal> fault_;  // Found in the middle of a step of the replica.

  IngestCounters past_;          // Of earlier replicas, but with all the commits.
  uint64_t counted_commit_ = 0;  // The last that `past_` includes.
};

}  // namespace mirrorbus::broker
