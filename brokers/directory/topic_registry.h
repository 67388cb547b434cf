// A broker's topics, in memory and in storage. It loads them, runs their timers and storage jobs,
// and does what each one's TopicLifecycle calls for.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "brokers/directory/map_hosting.h"
#include "brokers/directory/prefix_registry.h"
#include "brokers/directory/vacant_topics.h"
#include "brokers/placement/placement.h"
#include "brokers/placement/uplink_pool.h"
#include "brokers/sessions/session_port.h"
#include "brokers/storage/storage_scheduler.h"
#include "brokers/topic/topic.h"

namespace mirrorbus::broker {

using Records = std::map<std::string, storage::TopicRecord, std::less<>>;

class TopicRegistry final : Topic::Observer {
 public:
  using Topics = std::map<std::string, Topic, std::less<>>;

  class ListingObserver {
   public:
    virtual ~ListingObserver() = default;
    // Without `entry_changed`, only who is admitted to the topic has changed.
    virtual void OnListingChanged(Topic& topic, bool entry_changed) = 0;
    virtual void OnClusterRecordChanged(const std::string& topic) = 0;
  };
  struct Parts {
    BrokerContext& context;
    SessionPort& sessions;
    Placement& placement;
    UplinkPool& uplinks;
    PrefixRegistry& prefixes;
    MapHosting& hosting;
    const StorageScheduler& storage;
  };

  // `stored` is nothing if the broker has no storage.
  TopicRegistry(Parts parts, const std::optional<storage::Catalog>& stored, size_t compact_bytes,
                Time now);
  // Call it before the first topic is loaded.
  void SetListingObserver(ListingObserver& observer) { listings_ = &observer; }

  bool has_storage() const { return topic_context_.has_storage; }
  Topics& loaded() { return topics_; }
  const Topics& loaded() const { return topics_; }
  const Records& unloaded() const { return unloaded_; }
  const Records& cluster_records() const { return cluster_records_; }
  Topic* Find(std::string_view name);  // Null unless it is in memory.
  bool Knows(std::string_view name) const;
  size_t Count() const;
  bool NeedsAdmission(const storage::TopicRecord& record) const;
  bool NeedsAdmission(const Topic& topic) const;

  // Makes the topic if it is new. It stays in memory at least until the next ReviewNext.
  Topic& Load(std::string_view name, Time now);
  void MarkDirty(Topic& topic) override;
  // Looks at one topic that is marked dirty, and may unload it. False if there was none.
  bool ReviewNext(Time now);
  // Gives the topics under `prefix` the present terms of the applications that serve them.
  void RefreshServiceTerms(std::string_view prefix);
  // The topics under `prefix` whose services have been told that they have subscribers.
  std::vector<std::string> Demanded(std::string_view prefix) const;

  void OnTimer(Time now);
  Time next_timer() const { return next_timer_; }
  Time Deadline() const { return dirty_.empty() ? next_timer_ : Time(); }

  // ---- Storage.
  bool has_jobs() const { return !jobs_due_.empty(); }
  std::vector<storage::Job> TakeJobs();
  // Adds how the jobs' writes went to `writes`, if there were any.
  void FinishJobs(std::vector<storage::Job>& jobs, std::optional<absl::Status>& writes, Time now);
  // Why some stored topic cannot be loaded, if one cannot.
  absl::Status damage() const {
    return damaged_.empty() ? absl::OkStatus() : damaged_.begin()->second;
  }

  // ---- In a cluster.
  // Ignored for a topic that is not in memory.
  void SetHome(const std::string& name, Home home, Time now);
  // What listings say of a topic that no broker has in memory. Nothing once it is erased.
  void SetClusterRecord(const std::string& name, std::optional<storage::TopicRecord> record);

 private:
  void OnListingChanged(Topic& topic) override { listings_->OnListingChanged(topic, true); }
  void OnJobDue(Topic& topic) override;
  void OnErased(const Topic& topic) override { SetClusterRecord(topic.name(), std::nullopt); }
  void Log(const std::string& line) override { context_.Log(line); }

  TopicLifecycle::State AdvanceLifecycle(Topic& topic, Time now);
  void Review(Topic& topic, Time now);
  void Move(Topic& topic, Home home, Time now);
  void Unload(Topic& topic, Time now);
  void Sweep(Time now);
  void ScrubStored();
  Duration RetentionLeft(const Topic& topic) const;
  void VisitVacant(Time now);

  BrokerContext& context_;
  const Parts parts_;
  const TopicContext topic_context_;
  ListingObserver* listings_ = nullptr;

  Topics topics_;
  Records unloaded_;         // No name is in both this and `topics_`.
  Records cluster_records_;  // All that the cluster has stored, in memory here or not.
  size_t cluster_records_loaded_ = 0;
  std::vector<Topic*> dirty_;
  std::vector<Topic*> jobs_due_;
  std::set<std::string> timed_;  // The topics that have a deadline of their own.
  std::map<std::string, absl::Status> damaged_;
  std::string last_scrubbed_;

  VacantTopics vacant_;
  Time first_visits_;  // When to plan visits to the topics that an earlier run stored.
  Time next_sweep_;
  Time next_timer_ = first_visits_;
};

}  // namespace mirrorbus::broker
