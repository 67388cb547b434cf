// A broker's report, and the figures in it that metrics and JSON both show.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/bus.h"
#include "report_generated.h"

namespace mirrorbus::http {

// A report's parts, joined. Every `delivery` and every `link` is present.
struct FullReport {
  fb::BrokerReportT broker;
  std::vector<fb::TopicReportT> topics;  // By name.
};

absl::StatusOr<FullReport> FetchReport(Bus& bus, std::string_view prefix, Duration timeout);

const char* NameOf(fb::SubscriberState state);

enum class FigureKind { kCounter, kGauge, kWorst };

struct TopicFigure {
  const char* name;    // In JSON.
  const char* metric;  // After "mirrorbus_topic_".
  FigureKind kind;
  const char* help;
  // One of these two is set.
  std::optional<uint64_t> (*of_topic)(const fb::TopicReportT&) = nullptr;
  uint64_t fb::DeliveryT::*of_delivery = nullptr;

  // The topic's value, or nothing if the broker does not know it.
  std::optional<uint64_t> Of(const fb::TopicReportT& topic) const {
    return of_topic != nullptr ? of_topic(topic) : (*topic.delivery).*of_delivery;
  }
  // A time is microseconds in a report, and seconds in a metric.
  double InMetric(uint64_t value) const {
    return std::string_view(name).ends_with("_us") ? value / 1e6 : value;
  }
};

inline constexpr size_t kFigureCount = 24;
const std::array<TopicFigure, kFigureCount>& Figures();

}  // namespace mirrorbus::http
