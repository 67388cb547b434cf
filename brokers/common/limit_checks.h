// A broker's limits, as options and as they apply to frames.
#pragma once

#include <algorithm>
#include <chrono>

#include "brokers/common/refusals.h"
#include "lib/wire/limits.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

absl::Status CheckLimits(const Limits& limits);

// BrokerOptions::client_timeout, bounded so that adding it to a time cannot overflow.
inline Duration ClientTimeout(const BrokerOptions& options) {
  return std::min<Duration>(options.client_timeout, std::chrono::hours(24));
}

// These three bounds leave room, beyond limits.message_bytes, for what a client's library merges.
size_t MostFrameBytes(const Limits& limits);
size_t MostEnvelopeBytes(const Limits& limits, size_t channels);
size_t MostNoteBytes(const Limits& limits);

wire::ReceiverLimits FrameLimits(const Limits& limits);
Refusal RefusalOfFrame(const absl::Status& cause, wire::Limit passed);

}  // namespace mirrorbus::broker
