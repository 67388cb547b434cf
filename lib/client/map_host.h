// The authority for a topic's shared maps, where no application is. Not installed.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "lib/wire/limits.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::client {

// It continues from what the broker holds, and commits by itself: first when that has arrived, then
// once for each Poll in which anything changed. It rejects the writes that would pass `limits`,
// since refusing its commit would stop the topic for everyone.
absl::StatusOr<Publisher> HostMaps(Bus& bus, std::string_view topic, bool durable,
                                   const wire::Limits& limits, Duration remember,
                                   size_t max_remembered);

}  // namespace mirrorbus::client
