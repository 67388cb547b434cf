// The JSON that reports and the inspector are written in.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace mirrorbus::http {

// Members keep their order, and 64-bit integers stay exact.
using nlohmann::ordered_json;

// One line of plain ASCII. Bytes that are not UTF-8 become U+FFFD.
inline std::string ToJsonText(const ordered_json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace);
}

}  // namespace mirrorbus::http
