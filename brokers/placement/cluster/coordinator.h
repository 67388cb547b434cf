// One broker's part in placing topics: keeping its lease, expelling those that have lost theirs,
// and finding homes. It has no socket, thread or clock.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "brokers/placement/cluster/placement_tracker.h"
#include "brokers/placement/cluster/registry/registry_call.h"

namespace mirrorbus::cluster {

// The work goes in rounds. A round makes each kind of RegistryCall that is needed, one at a time.
class Coordinator {
 public:
  struct Options {
    uint64_t broker = 0;
    std::string endpoint;
    Duration takeover;
    std::function<uint64_t()> confirmed_writes;  // The number of the broker's last stored write.
    std::function<void(const std::string&)> log;
  };

  // A takeover is a lease that runs out, a round to see that, and time to load and reconnect.
  static Duration LeaseFor(Duration takeover) { return takeover * 3 / 5; }

  Coordinator(Options options, wire::Time now);

  // ---- For the hub, as in broker::Locator.
  void Locate(const std::string& topic) { tracker_.Locate(topic); }
  void Forget(const std::string& topic) { tracker_.Forget(topic); }
  void Avoid(std::vector<std::string> endpoints) { avoided_ = std::move(endpoints); }
  bool has_update() const { return !tracker_.update.empty(); }
  ClusterUpdate TakeUpdate() { return std::exchange(tracker_.update, {}); }

  // The call to run now, which must be finished before the next is taken. Nothing once at the end
  // of each round, and from then until Deadline().
  std::optional<RegistryCall> TakeCall(wire::Time now);
  void Finish(RegistryCall call, wire::Time now);
  wire::Time Deadline() const;

  // Why the last round failed, if it did.
  const absl::Status& trouble() const { return trouble_; }
  absl::Status health(wire::Time now) const;

 private:
  using Kind = RegistryCall::Kind;

  // Fills in the arguments. False if this round needs no call of that kind.
  bool Prepare(RegistryCall& call);
  void EndRound(wire::Time now);
  void OnFailure(const RegistryCall& call, wire::Time now);
  void OnLeased(wire::Time asked, wire::Time now);
  void OnChanges(Registry::Changes changes, wire::Time now);
  void OnMembers(const std::vector<Registry::Member>& members, wire::Time now);
  void Resynchronise(bool expelled);
  void Report(absl::Status& trouble, const absl::Status& status, const char* all_clear) const;
  void Log(const std::string& line) const;

  const Options options_;
  const Duration lease_;
  const Duration interval_;  // Between renewals.
  PlacementTracker tracker_;
  std::vector<std::string> avoided_;

  struct Round {
    int next = 0;  // The first Kind that it has yet to consider.
    std::vector<std::string> claimed;
    absl::Status failure;
  };
  std::optional<Round> round_;
  wire::Time retry_at_;  // After a round that failed.

  bool joined_ = false;
  uint64_t renewals_ = 0;
  wire::Time next_renewal_;
  wire::Time renewed_until_;
  wire::Time unbroken_since_;
  wire::Time lease_until_;  // The hub hears of a renewal only with the topics that it has lost.

  std::string position_;  // In the registry's log of changes.
  wire::Time looked_;
  bool prefixes_known_ = false;
  std::optional<std::string> page_after_ = "";  // While the stored topics are being listed.
  std::vector<std::string> members_;
  bool someone_expired_ = false;
  wire::Time next_expulsion_;
  wire::Time next_pruning_;
  wire::Time twin_since_ = wire::kNever;

  absl::Status trouble_;
  absl::Status expulsion_trouble_;
  absl::Status pruning_trouble_;
  absl::Status twin_trouble_;
};

// Puts `what` before the message of an error.
absl::Status AboutDatabase(absl::string_view what, const absl::Status& cause);

}  // namespace mirrorbus::cluster
