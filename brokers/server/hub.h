// A broker's logic, put together from its parts. It has no socket, thread, clock or disk: the
// server, the simulator and the tests all drive it with messages, batches and the time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "brokers/placement/cluster/cluster_update.h"
#include "brokers/placement/serving_lease.h"
#include "brokers/server/request_router.h"

namespace mirrorbus::broker {

class Hub {
 public:
  struct Setup {
    std::optional<storage::Catalog> stored;  // Nothing if there is no storage.
    // Since 1970, for the commits of shared maps. By default, what the steady clock says.
    std::function<int64_t()> wall_micros;
    Policy policy;  // It takes the place of BrokerOptions::access.
    std::function<uint64_t()> keys_refused;
    size_t compact_bytes = size_t{4} << 20;
    // For heavy steps. It outlives the hub. With none, they run inside the hub's calls.
    sync::Executor* executor = nullptr;
    size_t heavy_work = sync::kHeavyWork;
    bool lengthy_batches = false;    // The owner calls TakeLengthyBatch.
    Dial dial;                       // For a relay, or a cluster.
    std::optional<Locator> cluster;  // Then `stored` is set too, with only the prefixes.
  };

  Hub(BrokerOptions options, wire::MessageSink& network, Logger logger, uint64_t seed, Time now,
      Setup setup);

  // Acts on a message, and sends most of what follows from it.
  void Receive(const wire::Message& message, Time now);
  // Call it by Deadline(), after Receive has had what is waiting.
  void OnTimer(Time now);
  Time Deadline() const;
  // A network that Setup::dial made may have something to read, at the next OnTimer.
  void WakeUplinks() { uplinks_.Wake(); }

  // Nothing if there is no work for storage, or the last batch is not finished, or more writes are
  // expected by Deadline().
  std::optional<storage::Batch> TakeBatch(Time now);
  // After TakeBatch: one lengthy job, which runs beside that and any other batch.
  std::optional<storage::Batch> TakeLengthyBatch() { return storage_.TakeLengthyBatch(); }
  // Takes a batch back after it has run. It sends nothing, so that the next one can start first.
  void Finish(storage::Batch batch, Time now);
  bool storing() const { return storage_.busy() || topics_.has_jobs(); }

  // Ends the sessions and channels that the new policy does not allow.
  void SetPolicy(Policy policy, Time now);
  void Apply(cluster::ClusterUpdate update, Time now);
  absl::Status health() const;

  struct Stats {
    size_t history_bytes = 0;
    size_t most_unread_bytes = 0;  // By any one client.
    uint64_t divergences = 0;      // Of its own replicas.
    size_t loaded_topics = 0;
    size_t served_subscribers = 0;
    size_t closing_sessions = 0;
    uint64_t deferred_flushes = 0;
    sync::OffloaderSet::StepCounts heavy;
  };
  Stats stats() const;

 private:
  std::unique_ptr<Placement> MakePlacement(std::optional<Locator> cluster, Time now);
  void StartTurn(Time now);
  void ProcessPending(Time now);
  void RunUplinks(Time now);
  void RunMapHosts(Time now);

  // Each part uses only those above it, and is destroyed before them.
  BrokerContext context_;
  StorageScheduler storage_;
  ServingLease lease_;
  UplinkPool uplinks_;
  const std::unique_ptr<Placement> placement_;
  SessionPort session_port_;
  PrefixRegistry prefixes_;
  MapHosting hosting_;
  TopicRegistry topics_;
  TopicScans scans_{context_, topics_};
  FanOutTable fan_outs_{{context_, *placement_, uplinks_, topics_}};
  TopicDirectory directory_{context_, *placement_, topics_, scans_, fan_outs_};
  SessionChannels channels_{
      {context_, *placement_, session_port_, topics_, prefixes_, scans_, fan_outs_, directory_}};
  SessionTable sessions_;
  SessionAdmission admission_{context_, sessions_, [this](Time now) { ProcessPending(now); }};
  const Reporter reporter_;
  RequestRouter router_{context_,   *placement_, session_port_, sessions_,
                        admission_, channels_,   topics_,       prefixes_,
                        fan_outs_,  directory_,  reporter_,     storage_.group_commit()};
};

}  // namespace mirrorbus::broker
