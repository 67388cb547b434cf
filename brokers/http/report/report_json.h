// A report as JSON, for `mirrorbus stats --json` and the inspector.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "brokers/http/report/full_report.h"

namespace mirrorbus::http {

// One object, on one line. A topic lists its subscribers if the user is its admin and
// `with_subscribers` says so.
std::string ReportJson(const FullReport& report,
                       absl::FunctionRef<bool(const fb::TopicReportT&)> with_subscribers);

}  // namespace mirrorbus::http
