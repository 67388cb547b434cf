// Whether a broker's options are in range, and fit together.
#pragma once

#include "absl/status/status.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

absl::Status CheckOptions(const BrokerOptions& options);

}  // namespace mirrorbus::broker
