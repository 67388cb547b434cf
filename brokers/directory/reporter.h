// Answers a request to inspect the broker: its totals, and then a report on each topic.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "brokers/directory/topic_scans.h"
#include "brokers/sessions/session_table.h"

namespace mirrorbus::fb {
struct BrokerReportT;
}

namespace mirrorbus::broker {

class Reporter {
 public:
  struct Parts {
    const BrokerContext& context;
    SessionTable& sessions;
    const UplinkPool& uplinks;
    const TopicRegistry& topics;
    TopicScans& scans;
    // The connections that the socket has refused, which never reach the hub. It may be empty.
    std::function<uint64_t()> keys_refused;
  };

  explicit Reporter(Parts parts) : parts_(std::move(parts)) {}

  void Start(ClientSession& session, const fb::Inspect& note, Time now);

 private:
  std::unique_ptr<fb::BrokerReportT> Totals(Time now) const;

  const Parts parts_;
};

}  // namespace mirrorbus::broker
