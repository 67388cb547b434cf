// All that a topic knows of the broker around it.
#pragma once

#include <cstdint>
#include <string>

#include "brokers/common/serving_clock.h"
#include "brokers/topic/port/effects.h"
#include "lib/sync/link/link.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

using wire::Time;

// What a topic may read of the session of a channel that it has.
class SessionFacts {
 public:
  virtual ~SessionFacts() = default;
  virtual const sync::Link& LinkOf(ChannelId id) const = 0;
  virtual const LinkStats& LinkStatsOf(ChannelId id) const = 0;
  virtual bool ServesPrefix(ChannelId id) const = 0;
};

// One for all the topics of a broker. It outlives them.
struct TopicContext {
  const BrokerOptions& options;
  bool has_storage = false;
  size_t compact_bytes = 0;
  uint32_t broker_id = 0;
  const Time& now;
  sync::OffloaderSet& offloaders;
  const ServingClock& clock;
  const SessionFacts& sessions;
  Effects& effects;
};

// How the pieces of one topic report to that topic.
class TopicEvents {
 public:
  virtual ~TopicEvents() = default;
  // Asks for a call of Topic::ProcessPending before anything is sent.
  virtual void MarkDirty() = 0;
  // The topic may have entered or left listings. With `entry_changed`, its entry there differs.
  virtual void ReviewListing(bool entry_changed) = 0;
  virtual void OnJobDue() = 0;
  virtual void OnErased() = 0;
  virtual void Log(const std::string& line) = 0;
};

}  // namespace mirrorbus::broker
