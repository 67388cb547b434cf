// Saying where a failure happened.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {

// The status, with "CONTEXT: " before its message if it is a failure.
inline absl::Status In(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(Absl(context), ": ", status.message())};
}

}  // namespace mirrorbus::cli
