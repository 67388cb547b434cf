// A link's measurements, as reports carry them.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>

#include "mirrorbus/link_stats.h"
#include "report_generated.h"

namespace mirrorbus::broker {

// Rounded up, so that only what is unknown or nothing reads as 0.
inline uint64_t ReportedMicros(Duration duration) {
  return std::chrono::ceil<std::chrono::microseconds>(std::max(duration, Duration::zero())).count();
}

inline std::unique_ptr<fb::LinkReportT> LinkReportOf(const LinkStats& link) {
  return std::make_unique<fb::LinkReportT>(
      fb::LinkReportT{.round_trip_us = ReportedMicros(link.round_trip),
                      .send_rate = static_cast<uint64_t>(link.send_rate),
                      .receive_rate = static_cast<uint64_t>(link.receive_rate),
                      .bytes_sent = link.bytes_sent,
                      .bytes_received = link.bytes_received});
}

}  // namespace mirrorbus::broker
