// A report as JSON, for `mirrorbus stats --json` and the inspector.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "brokers/http/report/full_report.h"

namespace mirrorbus::http {

// A JSON string in plain ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// One object, on one line.
std::string ReportJson(const FullReport& report,
                       absl::FunctionRef<bool(const fb::TopicReportT&)> with_subscribers);

}  // namespace mirrorbus::http
