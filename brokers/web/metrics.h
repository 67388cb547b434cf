// Reports in Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "brokers/web/http.h"
#include "brokers/web/report/report.h"

namespace mirrorbus::web {

// A topic keeps its label for as long as it exists. Those that find no room, and those whose names
// are not UTF-8, share the empty label, which no topic can have.
class Metrics {
 public:
  static constexpr size_t kMaxTopicLabels = 200;

  std::string Render(const Report& report, const PortCounters& port, bool healthy);

 private:
  using Values = std::array<uint64_t, kFigureCount>;
  void Assign(const Report& report);

  std::set<std::string> labelled_;
  // The shared counters add up each topic's growth, so that they do not fall when one goes.
  std::map<std::string, Values> last_of_rest_;
  Values rest_{};
};

}  // namespace mirrorbus::web
