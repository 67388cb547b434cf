// The authority for a topic's shared maps, where no application is. Not installed.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "lib/wire/limits.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::client {

// The publisher continues from the state that the broker holds. It commits by itself: first when
// that state has arrived, then once for each Poll in which anything changed. It rejects writes that
// would pass `limits`, since a commit that the broker refused would stop the topic for everyone.
absl::StatusOr<Publisher> HostMaps(Bus& bus, std::string_view topic, bool durable,
                                   const wire::Limits& limits, Duration remember,
                                   size_t max_remembered);

}  // namespace mirrorbus::client
