// The authority for a topic's shared maps, where no application is. Not installed.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::client {

// It continues from what the broker holds, and commits by itself: first when that has arrived, then
// once for each Poll in which anything changed.
inline absl::StatusOr<Publisher> HostMaps(Bus& bus, std::string_view topic, bool durable) {
  return bus.Publish<>(topic, {.take_over = true,
                               .durable = durable,
                               .authority = true,
                               .grace = std::chrono::minutes(1),
                               .maps = true,
                               .auto_commit = true});
}

}  // namespace mirrorbus::client
