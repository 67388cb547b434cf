// Early returns for absl::Status, and the bridge to Abseil's own string_view.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#define MB_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status mb_status = (expression); !mb_status.ok()) return mb_status; \
  } while (false)

#define MB_JOIN_TOKENS(a, b) a##b
#define MB_RESULT_NAME(line) MB_JOIN_TOKENS(mb_result_, line)
#define MB_ASSIGN_OR_RETURN(target, expression)                                 \
  auto MB_RESULT_NAME(__LINE__) = (expression);                                 \
  if (!MB_RESULT_NAME(__LINE__).ok()) return MB_RESULT_NAME(__LINE__).status(); \
  target = *std::move(MB_RESULT_NAME(__LINE__))

namespace mirrorbus {

// In some Abseil builds absl::string_view is not the standard one.
inline absl::string_view Absl(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace mirrorbus
