// A broker's report as tables of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "brokers/http/report/full_report.h"

namespace mirrorbus::cli {

// Totals, with topics by name; or, given an earlier report, rates with the busiest topics and the
// slowest subscribers first. Names come last in each line, where their width cannot matter.
std::vector<std::string> ReportTables(const http::FullReport& report,
                                      const http::FullReport* earlier = nullptr,
                                      size_t max_lines = SIZE_MAX, size_t width = SIZE_MAX);

}  // namespace mirrorbus::cli
