// Reports in Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "brokers/http/listener/http_message.h"
#include "brokers/http/report/full_report.h"

namespace mirrorbus::http {

// A topic keeps its label for as long as it exists. Those that find no room, and those whose names
// are not UTF-8, share the empty label, which no topic can have.
class MetricsRenderer {
 public:
  static constexpr size_t kMaxTopicLabels = 200;

  std::string Render(const FullReport& report, const HttpCounters& port, bool healthy);

 private:
  using FigureValues = std::array<uint64_t, kFigureCount>;
  void AssignLabels(const FullReport& report);

  std::set<std::string> labelled_;
  // The shared counters add up each topic's growth, so that they do not fall when one goes.
  std::map<std::string, FigureValues> last_of_rest_;
  FigureValues rest_{};
};

}  // namespace mirrorbus::http
