// A broker's limits, as options and as they apply to frames.
#pragma once

#include "brokers/refusals.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

absl::Status CheckLimits(const Limits& limits);

}  // namespace mirrorbus::broker
