// The listings that clients watch: a first, whole listing, and then each change to it.
#pragma once

#include <string>
#include <vector>

#include "brokers/directory/fan_out_table.h"
#include "brokers/directory/topic_scans.h"

namespace mirrorbus::broker {

class TopicDirectory final : TopicRegistry::ListingObserver {
 public:
  TopicDirectory(const BrokerContext& context, const Placement& placement, TopicRegistry& topics,
                 TopicScans& scans, FanOutTable& fan_outs)
      : context_(context),
        placement_(placement),
        topics_(topics),
        scans_(scans),
        fan_outs_(fan_outs) {
    topics.SetListingObserver(*this);
  }

  void StartWatch(ClientSession& session, const fb::Watch& note, const Requester& requester,
                  Time now);
  void OnSessionEnded(ClientSession& session) { std::erase(watchers_, &session); }

 private:
  void OnListingChanged(Topic& topic, bool entry_changed) override;
  void OnClusterRecordChanged(const std::string& topic) override;

  const BrokerContext& context_;
  const Placement& placement_;
  const TopicRegistry& topics_;
  TopicScans& scans_;
  FanOutTable& fan_outs_;
  std::vector<ClientSession*> watchers_;  // The sessions that have ever watched.
};

}  // namespace mirrorbus::broker
