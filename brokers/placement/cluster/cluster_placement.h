// In a cluster the database gives each topic a home, and every member answers about prefixes.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/placement/cluster/member_reachability.h"
#include "brokers/placement/placement.h"
#include "brokers/placement/serving_lease.h"
#include "brokers/placement/uplink_pool.h"

namespace mirrorbus::broker {

class ClusterPlacement final : public Placement {
 public:
  ClusterPlacement(Locator locator, UplinkPool& uplinks, const ServingLease& lease)
      : locator_(std::move(locator)), uplinks_(uplinks), lease_(lease) {}

  Home Locate(const std::string& topic) override {
    locator_.locate(topic);
    return {HomeKind::kUnknown};
  }
  void Forget(const std::string& topic) override { locator_.forget(topic); }
  bool topics_move() const override { return true; }
  // A write is aborted if another broker has the topic, or this one is stopping, or the database
  // has lost the claim. No update would tell of the last. Reads have no fence, so what seems
  // damaged after the lease has ended may be a new home's later state.
  bool HasLostHome(const absl::Status& job, Time now) const override {
    return absl::IsAborted(job) || (absl::IsDataLoss(job) && now >= lease_.until());
  }

  Scope ScopeOf(bool local) const override {
    return local ? Scope::kThisBroker : Scope::kEveryMember;
  }
  // Every member knows the prefixes, but only a topic's home knows the topic.
  bool RemovesTopic(const Removal& removal) const override {
    return removal.exists_here ||
           (!removal.local && (!removal.name.ends_with('*') || removal.stored_in_cluster));
  }

  std::span<const std::string> brokers() const override { return members_.endpoints(); }
  bool IsUnreachable(const std::string& endpoint) const override {
    return std::ranges::count(members_.unreachable(), endpoint) != 0;
  }
  void SetMembers(const std::vector<std::string>& endpoints, Time now) override {
    members_.Set(endpoints, now);
  }
  void OnLeaseRegained(Time now) override { members_.RestartPatience(now); }

  // It keeps an uplink to every member, so that it knows which answer before a topic needs one.
  Action OnTimer(Time now) override {
    for (const std::string& endpoint : members_.endpoints()) {
      if (const Uplink& uplink = uplinks_.To(endpoint, now); uplink.up()) {
        members_.OnSession(endpoint, uplink.last_heard());
      } else {
        members_.OnNoSession(endpoint);
      }
    }
    if (lease_.lapsed()) members_.RestartPatience(now);
    if (!members_.Review(now)) return Action::kNone;
    locator_.avoid(members_.unreachable());
    return Action::kReviewFanOuts;
  }
  Time Deadline() const override { return members_.Deadline(); }

  // Another member's trouble is not this one's, or one bad member would have all taken for sick.
  absl::Status health() const override {
    if (!members_.IsCutOff(locator_.endpoint)) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("this broker, at ", locator_.endpoint,
                                               ", cannot reach ",
                                               absl::StrJoin(members_.unreachable(), ", ")));
  }

 private:
  const Locator locator_;
  UplinkPool& uplinks_;
  const ServingLease& lease_;
  MemberReachability members_;
};

}  // namespace mirrorbus::broker
