// One topic in the broker: a replica of its publisher, which is the source of its subscribers,
// unless a DurableCopy stands between them. While its home is elsewhere, a RemoteTopic does the
// work.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "brokers/common/serving_clock.h"
#include "brokers/topic/durable/durable_copy.h"
#include "brokers/topic/durable/stored_ownership.h"
#include "brokers/topic/home.h"
#include "brokers/topic/publishers/publisher_election.h"
#include "brokers/topic/remote/remote_topic.h"
#include "brokers/topic/subscribers/subscriber_admission.h"
#include "brokers/topic/topic_lifecycle.h"

namespace mirrorbus::fb {
struct TopicReportT;
}

namespace mirrorbus::broker {

class Topic final : sync::Replica::Listener {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // It gained or lost a publisher or a state.
    virtual void OnListingChanged(Topic& topic) = 0;
    // Who uses it may have changed. The observer looks later, since it may then drop the topic.
    virtual void Stir(Topic& topic) = 0;
    virtual void OnJobDue(Topic& topic) = 0;
    virtual void OnErased(const Topic& topic) = 0;
    virtual void Log(const std::string& line) = 0;
  };
  struct Setting {
    Observer& observer;
    const BrokerOptions& options;
    bool has_storage = false;
    size_t compact_bytes = 0;
    uint32_t broker_id = 0;
    const Time& now;
    sync::OffloaderSet& offloaders;
    const ServingClock& clock;
  };
  // The hub's own notes on it.
  struct Marks {
    TopicLifecycle lifecycle;
    // A state of this epoch has been unused for `remember`, even if it has clients in its lobby.
    uint64_t outlived_epoch = 0;
    bool dirty = false;
    bool job_due = false;
    bool demanded = false;
    bool listed_openly = false;  // As watchers last heard: it is listed, and needs no admission.
  };

  Topic(std::string name, std::optional<storage::Record> stored, const Setting& setting,
        uint32_t seed);
  Topic(const Topic&) = delete;
  Topic& operator=(const Topic&) = delete;
  ~Topic() override;

  const std::string& name() const { return name_; }
  // A heavy step of its own is under way. It is stirred when that ends.
  bool busy() const { return offloader_->busy(); }
  // Subscribers alone do not make a topic exist.
  bool listed() const {
    if (branch_) return branch_->direct() && store() != nullptr;
    return has_publisher() || replica_->store() != nullptr || stored();
  }
  // There is something of it to remove, if only a stored claim.
  bool exists() const { return listed() || stored_claim_.holds(); }
  bool has_publisher() const { return claims_.holder().has_value(); }
  // Its authority admits its subscribers, or is about to. A branch takes it to, until it knows.
  bool admits() const {
    if (branch_) return !branch_->direct() && (store() == nullptr || audience_.admits());
    return admits_ || (has_publisher() && claims_.holder()->admits);
  }
  // By anyone but the broker's own authority for maps.
  bool in_use() const;
  // By nobody at all, with nothing to store, and with no transfer that may yet go on.
  bool at_rest() const {
    return claims_.empty() && gate_.empty() && !audience_.Postpones() && !replica_->backlogged() &&
           settled() && audience_.interrupted().empty() && !replica_->Transferring(setting_.now) &&
           stored_claim_.settled() && (!branch_ || branch_->at_rest());
  }
  const storage::Record* stored() const {
    return keeper_ && keeper_->stored() ? &*keeper_->stored() : nullptr;
  }
  // What its subscribers are served from, if anything.
  const state::Store* store() const {
    return branch_ ? branch_->store() : keeper_ ? keeper_->store() : replica_->store();
  }
  // Only the broker has written it, and it holds no map.
  bool vacant() const;
  std::unique_ptr<fb::TopicEntryT> Entry() const;
  void Describe(bool for_admin, fb::TopicReportT& report) const;
  const sync::TopicSource& source() const { return source_; }
  uint64_t divergences() const {
    return past_divergences_ + replica_->stats().divergences +
           (branch_ ? branch_->counters().divergences : 0);
  }

  SubscriberAdmission& gate() { return gate_; }
  const SubscriberAdmission& gate() const { return gate_; }
  const SubscriberSet& audience() const { return audience_; }
  // Only the home knows for sure.
  bool HeldBy(const ClientSession& peer, std::string_view user) const {
    if (branch_) return branch_->HasPublisher(peer);
    return has_publisher() && claims_.holder()->seat.peer == &peer &&
           claims_.holder()->asker.user == user;
  }
  const PublisherElection& claims() const { return claims_; }

  void Subscribe(Subscription subscription);
  void Forward(Seat seat, const fb::Inputs& inputs);
  void Publish(Claim claim, Time now);
  // Ends the seat's channel once that is done.
  void Remove(Seat seat, const Requester& asker, Time now);
  void OnClientLinks(Seat seat, const fb::ClientLinks& note) {
    audience_.OnClientLinks(seat, note);
  }
  void OnVerdict(Seat seat, const fb::Verdict& verdict);
  // If the seat holds the topic, that is kept for it for `keep`.
  void Leave(Seat seat, bool deliberate, Time now, Duration keep = {});
  void Refuse(Seat seat, const Refusal& refusal, Time now);
  // Forgets its state, stored or not. It has no publisher.
  void Clear();
  void OnTimer(Time now);
  // Call it a few times a second.
  void Sweep();
  Time Deadline(Time now) const;

  // ---- Its home, which starts as this broker.
  const Home& home() const { return home_; }
  RemoteTopic* branch() const { return branch_.get(); }
  // It keeps its subscribers, and nothing else. `uplink` is for a home that is away.
  void Move(Home home, Uplink* uplink);
  // Does what was put off until it was stirred.
  void Settle();

  // ---- Shared maps.
  void SetService(const ServiceTerms& terms);
  bool MayHost() const;
  // One write to its maps, such as a Clear, could be heavy.
  bool IsLarge() const;
  void EndHost(Time now);

  // ---- Storage.
  std::optional<storage::Job> TakeJob();
  void Finish(storage::Job& job, Time now);
  size_t Scrub(size_t budget);

  Marks marks;

 private:
  absl::Status Accept(const state::Store& offered) override;
  void OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) override;
  std::optional<sync::Position> ToAck(const sync::Position& held) const override;
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  bool TakesViews() const override { return false; }
  void OnDisturbed() override;
  void OnReplaced(const state::Store* old) override;
  void OnStepped() override;

  bool settled() const { return !keeper_ || keeper_->settled(); }
  absl::Status Fault(std::optional<Refusal> refusal);
  // Its holder has been able to return from `since` on, by the serving clock.
  void Adopt(std::optional<storage::Record> stored, Time since);
  bool MayReclaim(uint64_t epoch) const;
  void Resign();
  void ResetReplica();
  void OnStateReadable();
  void OnStateWritable();
  void Complete(storage::Job& job, Time now);
  void Carry(const PublisherElection::Decisions& decisions, Time now);
  void ProbeHolder();
  void Welcome(Time now);
  bool PrepareStorage(const Claim& holder, Time now);
  void OnErased(const absl::Status& outcome);
  void Update();
  bool HasClaimJob() const;

  const std::string name_;
  const Setting& setting_;
  const uint32_t seed_;
  const std::shared_ptr<sync::Offloader> offloader_ =
      setting_.offloaders.Make({[this] { OnStateReadable(); }, [this] { OnStateWritable(); }});
  std::shared_ptr<sync::Replica> replica_;
  std::unique_ptr<DurableCopy> keeper_;
  StoredOwnership stored_claim_;  // A keeper's record takes its place.
  sync::TopicSource source_;
  PublisherElection claims_;
  SubscriberSet audience_{source_, *offloader_, setting_.options.history_bytes, setting_.now,
                          [this] { setting_.observer.Stir(*this); }};
  SubscriberAdmission gate_{audience_, name_, seed_};
  std::vector<Seat> removers_;
  Home home_{Home::Kind::kHere};
  std::unique_ptr<RemoteTopic> branch_;

  bool welcomed_ = false;  // The holder has been told so.
  bool may_replace_ = false;
  uint64_t displaced_ = 0;
  std::optional<Refusal> fault_;  // Of the holder, found in the middle of a step.
  Time now_;

  bool claimed_ = false;
  bool admits_ = false;
  // Those two as they were, until the state of the authority that set them is taken.
  std::optional<std::pair<bool, bool>> former_flags_;
  ServiceTerms service_;
  std::string trouble_;
  bool told_listed_ = false;

  uint64_t commits_ = 0;
  uint64_t counted_ = 0;     // The commit up to which that counts.
  uint64_t past_bytes_ = 0;  // These four are of earlier replicas and branches.
  uint64_t past_divergences_ = 0;
  uint64_t past_inputs_dropped_ = 0;
  uint64_t past_frames_abandoned_ = 0;
};

}  // namespace mirrorbus::broker
