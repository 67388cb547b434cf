// A broker's report as tables of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "brokers/http/report/full_report.h"

namespace mirrorbus::cli {

// Totals, with topics by name. Others' text comes last in each line, where its width cannot matter.
std::vector<std::string> TotalLines(const http::FullReport& report);

// Rates since an earlier report, with the busiest topics and the slowest subscribers first.
std::vector<std::string> RateLines(const http::FullReport& report, const http::FullReport& earlier,
                                   size_t max_lines = SIZE_MAX, size_t width = SIZE_MAX);

}  // namespace mirrorbus::cli
