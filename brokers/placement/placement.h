// Where a broker's topics live, and which brokers answer a request about a prefix. All that differs
// among a standalone broker, a relay and a member of a cluster is behind this interface.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "brokers/topic/home.h"
#include "lib/wire/message.h"

namespace mirrorbus::broker {

class Placement {
 public:
  // Who answers a request about a prefix.
  enum class Scope { kThisBroker, kUpstream, kEveryMember };
  // What the hub has to do after OnTimer.
  enum class Action { kNone, kTurnClientsAway, kReviewFanOuts };
  // What this broker knows of a name that a client asks it to remove.
  struct Removal {
    std::string_view name;
    bool local = false;
    bool known = false;        // It is in memory or in storage, if only for a subscriber.
    bool exists_here = false;  // It is in memory, and there is something of it to remove.
    bool stored_in_cluster = false;
  };

  virtual ~Placement() = default;

  // The home of a topic that has just been loaded, or has lost its home. If that is unknown, a
  // ClusterUpdate brings it later.
  virtual Home Locate(const std::string& topic) = 0;
  // The topic has left memory.
  virtual void Forget(const std::string& /*topic*/) {}
  // Whether a topic's home can change. Its clients are then recalled, its record is kept by the
  // cluster, and a request may pass a broker twice without being in a loop.
  virtual bool topics_move() const { return false; }
  // Whether a storage job that ended so shows that this broker may no longer be the topic's home.
  virtual bool HasLostHome(const absl::Status& /*job*/, wire::Time /*now*/) const { return false; }

  // `local` is set in a request that another member has already sent to every member.
  virtual Scope ScopeOf(bool local) const = 0;
  virtual Scope ScopeOfListing(bool local) const { return ScopeOf(local); }
  // Whether the removal goes to a topic's home. If not, it can only release a served prefix.
  virtual bool RemovesTopic(const Removal& removal) const = 0;

  // The endpoints to which it keeps uplinks, and which a request that leaves this broker goes to.
  virtual std::span<const std::string> brokers() const { return {}; }
  virtual bool IsUnreachable(const std::string& /*endpoint*/) const { return false; }
  virtual void SetMembers(const std::vector<std::string>& /*endpoints*/, wire::Time /*now*/) {}
  // Called when the cluster renews a lease that had lapsed.
  virtual void OnLeaseRegained(wire::Time /*now*/) {}

  // Call it whenever the uplinks have run.
  virtual Action OnTimer(wire::Time /*now*/) { return Action::kNone; }
  virtual wire::Time Deadline() const { return wire::kNever; }
  virtual absl::Status health() const { return absl::OkStatus(); }
};

// A broker on its own is the home of every topic.
class StandalonePlacement final : public Placement {
 public:
  Home Locate(const std::string& /*topic*/) override { return {HomeKind::kHere}; }
  Scope ScopeOf(bool /*local*/) const override { return Scope::kThisBroker; }
  bool RemovesTopic(const Removal& removal) const override { return removal.known; }
};

}  // namespace mirrorbus::broker
