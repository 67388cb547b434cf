// Answers a request to inspect the broker: its totals, and then a report on each topic.
#pragma once

#include <cstdint>
#include <functional>

#include "brokers/directory/topic_scans.h"
#include "brokers/sessions/session_table.h"

namespace mirrorbus::broker {

struct Reporter {
  void Start(ClientSession& session, const fb::Inspect& note, Time now) const;

  const BrokerContext& context;
  SessionTable& sessions;
  const UplinkPool& uplinks;
  const TopicRegistry& topics;
  TopicScans& scans;
  // The connections that the socket has refused, which never reach the hub. It may be empty.
  std::function<uint64_t()> keys_refused;
};

}  // namespace mirrorbus::broker
