// A broker's limits, as options and as they apply to frames.
#pragma once

#include "brokers/refusals.h"
#include "lib/wire/limits.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

absl::Status CheckLimits(const Limits& limits);

wire::Limits FrameLimits(const Limits& limits);
Refusal RefusalOfFrame(const absl::Status& cause, wire::Limit passed);

}  // namespace mirrorbus::broker
