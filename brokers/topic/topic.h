// One topic in the broker: its subscribers, and a local or a remote part that serves them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "brokers/topic/home.h"
#include "brokers/topic/local_topic.h"
#include "brokers/topic/remote/remote_topic.h"
#include "brokers/topic/topic_lifecycle.h"

namespace mirrorbus::broker {

// It takes requests, and answers by adding to its context's Effects. When its home changes, the
// subscribers stay and the part is replaced whole.
class Topic final : TopicEvents {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // The topic gained or lost a publisher or a state.
    virtual void OnListingChanged(Topic& topic) = 0;
    // Who uses the topic may have changed. The observer looks later, since it may then drop it.
    virtual void MarkDirty(Topic& topic) = 0;
    virtual void OnJobDue(Topic& topic) = 0;
    virtual void OnErased(const Topic& topic) = 0;
    virtual void Log(const std::string& line) = 0;
  };
  // What the registry keeps about the topic.
  struct Marks {
    TopicLifecycle lifecycle;
    // A state of this epoch has been unused for `remember`, even if it has clients in its lobby.
    uint64_t outlived_epoch = 0;
    bool dirty = false;
    bool job_due = false;
    bool demanded = false;
    bool listed_openly = false;  // As watchers last heard: it is listed, and needs no admission.
  };

  // Its home starts as this broker. `seed` is random.
  Topic(std::string name, std::optional<storage::TopicRecord> stored, const TopicContext& context,
        Observer& observer, uint32_t seed);
  Topic(const Topic&) = delete;
  Topic& operator=(const Topic&) = delete;
  ~Topic() override { offloader_->Close(); }

  const std::string& name() const { return name_; }
  const TopicContext& context() const { return context_; }
  const Home& home() const { return home_; }
  // Exactly one of these two is not null.
  LocalTopic* local() const { return local_.get(); }
  RemoteTopic* remote() const { return remote_.get(); }
  TopicPart& part() const { return local_ ? static_cast<TopicPart&>(*local_) : *remote_; }
  SubscriptionTable& subscriptions() { return subscriptions_; }
  const SubscriptionTable& subscriptions() const { return subscriptions_; }
  SubscriberSet& subscribers() { return subscribers_; }
  const SubscriberSet& subscribers() const { return subscribers_; }

  // A heavy step of its own is under way. It is marked dirty when that ends.
  bool busy() const { return offloader_->busy(); }
  // By anyone but the broker's own authority for maps.
  bool in_use() const { return subscriptions_.count() != 0 || part().in_use(); }
  // Nobody at all uses it, nothing is left to store, and no transfer may yet be resumed.
  bool at_rest() const {
    return subscriptions_.empty() && !subscribers_.Postpones() &&
           subscribers_.interrupted().empty() && part().at_rest();
  }
  // There is something of it to remove.
  bool exists() const { return local_ ? local_->exists() : remote_->listed(); }
  // Null unless its home is here, and a state of it is stored.
  const storage::TopicRecord* stored() const { return local_ ? local_->stored() : nullptr; }
  bool MayHost() const { return local_ && local_->MayHost(); }
  IngestCounters counters() const { return past_ + part().counters(); }

  void Subscribe(Subscription subscription);
  void ForwardInputs(ChannelId id, const fb::Inputs& inputs);
  void Publish(PublisherRequest request);
  // A channel has closed. If it is the holder's, the topic stays reserved for it for `keep`.
  void Leave(ChannelId id, bool deliberate, Duration keep = {});
  void Refuse(ChannelId id, const Refusal& refusal);
  void SetService(const ServiceTerms& terms);
  // `uplink` is for a home that is away.
  void Move(Home home, Uplink* uplink);
  // Does what was put off when it was marked dirty.
  void ProcessPending();
  // Call it a few times a second.
  void Sweep();

  Marks marks;

 private:
  void MarkDirty() override { observer_.MarkDirty(*this); }
  void ReviewListing(bool entry_changed) override;
  void OnJobDue() override { observer_.OnJobDue(*this); }
  void OnErased() override { observer_.OnErased(*this); }
  void Log(const std::string& line) override { observer_.Log(line); }

  void MakeLocal(LocalTopic::Tenure tenure);
  void OnStateReadable();
  void OnStateWritable();

  const std::string name_;
  const TopicContext& context_;
  Observer& observer_;
  const uint32_t seed_;
  const std::shared_ptr<sync::Offloader> offloader_ =
      context_.offloaders.Make({[this] { OnStateReadable(); }, [this] { OnStateWritable(); }});
  SubscriberSet subscribers_{context_, *this, *offloader_};
  SubscriptionTable subscriptions_{name_, context_, subscribers_, seed_};
  Home home_{HomeKind::kHere};
  std::unique_ptr<LocalTopic> local_;
  std::unique_ptr<RemoteTopic> remote_;
  ServiceTerms service_;  // They apply only while the home is here.
  bool listed_ = false;   // As the observer last heard.
  IngestCounters past_;   // Of earlier parts.
};

}  // namespace mirrorbus::broker
