// What applications have reserved of a topic: directly, or by serving a prefix of its name.
#pragma once

#include <optional>

#include "brokers/common/channel_id.h"

namespace mirrorbus::broker {

struct OwnershipFlags {
  bool claimed = false;  // The broker does not host the topic's maps.
  bool admits = false;   // Subscribers wait for the application's verdict.
  friend bool operator==(OwnershipFlags, OwnershipFlags) = default;
};

struct ServiceTerms {
  OwnershipFlags flags;
  std::optional<ChannelId> admitter;  // The service that gives verdicts, while it is connected.
  friend bool operator==(const ServiceTerms&, const ServiceTerms&) = default;
};

}  // namespace mirrorbus::broker
